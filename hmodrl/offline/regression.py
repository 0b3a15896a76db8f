"""Networks that are fitted to labels on a dataset's rows: of the data's own policy, and of another's returns."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hmodrl import settings
from hmodrl.arrays import Observation
from hmodrl.networks.stack import DqnModule, Stack
from hmodrl.spaces import MASK, Part, Spaces

BATCH, LEARNING_RATE = 256, 3e-3
NUMBERS = 2**22  # read or given in one pass


class Regression:
    """`copies` networks with `outputs` each, for `updates` steps of Adam in all."""

    def __init__(
        self,
        parts: dict[str, Part],
        obs: Observation,
        outputs: int,
        copies: int,
        updates: int,
        rng: np.random.Generator,
    ) -> None:
        spaces = Spaces(parts={name: part for name, part in parts.items() if name != MASK}, actions=outputs)
        stack = Stack([DqnModule(spaces, settings.Network(dueling=False), rng, None) for _ in range(copies)])
        self.network, self.weights, self.rng = stack.network, stack.tensors, rng
        self.obs = {name: torch.from_numpy(obs[name]) for name in spaces.parts}
        width = copies * max(outputs, *self.network.widths) + sum(x.size * max(x.classes, 1) for x in parts.values())
        self._at_once = max(NUMBERS // width, BATCH)
        for name, part in spaces.parts.items():
            if self.network.normalizes(part):
                seen = obs[name][rng.integers(len(obs[name]), size=2048)].reshape(-1, part.size)
                groups = self.network.scale_groups(part)
                scale = (
                    np.maximum(seen.std(0, float), np.ptp(seen, 0) / 8)[groups].max(1, keepdims=True) / part.full_scale
                )
                stack.weights[f"mean.{name}"][:] = seen.mean(0, float)
                stack.weights[f"gain.{name}"][:, 0, groups] = 1 / np.where(scale > 0, scale, 1)
        learned = [self.weights[name].requires_grad_() for name in self.network.parameters]
        self.optimizer = torch.optim.Adam(learned, LEARNING_RATE, fused=True)
        self.schedule = torch.optim.lr_scheduler.LinearLR(self.optimizer, 1, 0.02, updates)

    def __call__(self, rows: np.ndarray) -> Tensor:
        """`[copies, rows, outputs]`"""
        obs = {name: part[torch.from_numpy(rows)] for name, part in self.obs.items()}
        return self.network(self.weights, obs, None, torch.ones(len(rows), dtype=torch.bool))[0]

    def predict(self, rows: np.ndarray, reduce: Callable[[Tensor, np.ndarray], Tensor]) -> np.ndarray:
        """`reduce(outputs, rows)` for a piece at a time, joined along the second axis."""
        with torch.no_grad():
            pieces = np.array_split(rows, -(-len(rows) // self._at_once))
            return torch.cat([reduce(self(piece), piece) for piece in pieces], 1).numpy()

    def fit(self, rows: np.ndarray, loss: Callable[[Tensor, np.ndarray], Tensor], updates: int) -> None:
        """`loss(outputs, places)` is given a batch of places in `rows`."""
        for places in self.rng.integers(len(rows), size=(updates, BATCH)):
            self.optimizer.zero_grad()
            with torch.enable_grad():
                loss(self(rows[places]), places).backward()
            self.optimizer.step()
            self.schedule.step()
