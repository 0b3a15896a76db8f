"""The optimiser's side of one stack of modules: its target, its moments, its samples and its statistics."""

from functools import partial
from typing import Any

import numpy as np
import torch

from hmodrl import settings
from hmodrl.data.priorities import Priorities
from hmodrl.data.replay import REWARD, Replay
from hmodrl.dqn import compiler
from hmodrl.dqn.update import BETA1, BETA2, EPSILON, HUBER, STEP_SIZE, Update
from hmodrl.errors import UserError
from hmodrl.hierarchy.layer import Member
from hmodrl.networks.network import UNMEASURED
from hmodrl.networks.stack import Stack
from hmodrl.spaces import MASK
from hmodrl.storage import fill

LEARNED = ("parameters", "target", "momentum", "variance")
OBSERVE_EVERY = 32  # updates
LOSS, VALUE, SQUARED_SPREAD = range(3)


class Learner:
    def __init__(
        self,
        stack: Stack,
        members: list[Member],
        update: Update,
        replay: Replay,
        shared: dict[str, torch.Tensor],
        config: settings.Trainer,
        compile: bool,
    ) -> None:
        """`shared` holds the replay's tensors, on the device that trains."""
        self.stack, self.members, self.replay, self.config = stack, members, replay, config
        self.columns = slice(*update.columns)
        for member in members:
            member.gap = config.gap
        self.rows, self.importance = (np.zeros(config.batch_size, np.int64), np.ones(config.batch_size, np.float32))
        self.knobs = np.zeros(3, np.float32)
        self.knobs[HUBER] = config.huber
        self.host = {
            "parameters": stack.parameters,
            "target": stack.parameters.copy(),
            "momentum": np.zeros_like(stack.parameters),
            "variance": np.zeros_like(stack.parameters),
            "buffers": stack.buffers,
            "rows": self.rows,
            "importance": self.importance,
            "knobs": self.knobs,
        }
        device = shared["links"].device
        self.remote = device.type != "cpu"  # on the CPU, the tensors are the host's arrays themselves
        self.tensors = {name: torch.from_numpy(array).to(device) for name, array in self.host.items()} | shared
        if self.remote:
            stack.on_device = stack.network.views(self.tensors["parameters"], self.tensors["buffers"])
        fast = compiler.captured if self.remote else compiler.compiled
        self._call = fast(update, self.tensors) if compile else partial(update, self.tensors)
        self.priorities = Priorities(replay.size, config.prioritized) if config.prioritized else None
        self.updates, self.admitted = 0, 0
        self.statistics = np.zeros((3, len(members)))
        self._draws = np.zeros(config.batch_size)
        self._units = stack.weights["unit"][:, 0, 0]
        self.unmeasured = bool((self._units == UNMEASURED).any())

    def update(self, rng: np.random.Generator, progress: float) -> None:
        config, self.updates = self.config, self.updates + 1
        rng.random(out=self._draws)
        if self.priorities:
            self.priorities.admit(self.admitted, self.replay.written)
            self.admitted = self.replay.written
            self.priorities.sample(self._draws, 0.4 + 0.6 * progress, self.rows, self.importance)
        else:
            self.rows[:] = self._draws * len(self.replay)
        rate = config.learning_rate * (1 - progress * (1 - config.final_learning_rate))
        settled = (1 - BETA2**self.updates) ** 0.5  # Adam's bias corrections
        self.knobs[STEP_SIZE] = rate * settled / (1 - BETA1**self.updates)
        self.knobs[EPSILON] = config.adam_epsilon * settled
        if self.remote:
            self._send("rows", "importance", "knobs")
        errors, values = self._call()
        if self.priorities:
            self.priorities.revise(self.rows, errors.numpy(force=True))
        if self.updates % config.target_every == 0:
            self.tensors["target"].lerp_(self.tensors["parameters"], config.target_rate)
        if self.updates % OBSERVE_EVERY == 1:
            self._observe(errors.numpy(force=True).astype(float), values.numpy(force=True).astype(float))

    def _observe(self, errors: np.ndarray, values: np.ndarray) -> None:
        self._require_finite(np.isfinite(errors).all(1), "loss")
        allowed = self.replay.arrays[f"obs.{MASK}"][self.rows] if f"obs.{MASK}" in self.tensors else True
        best = values.max(2, where=allowed, initial=values.min())
        worst = np.minimum(values.min(2, where=allowed, initial=values.max()), best)
        now = np.mean([errors**2 / 2, best, (best - worst) ** 2], 2)
        self.statistics += (now - self.statistics) * max(0.1, 1 / (1 + self.updates // OBSERVE_EVERY))
        spreads = np.where(self._units == UNMEASURED, 0, self._units * self.statistics[SQUARED_SPREAD] ** 0.5)
        for member, spread in zip(self.members, spreads.tolist(), strict=True):
            member.spread = spread

    def _require_finite(self, finite: Any, what: str) -> None:
        if names := [member.name for member, ok in zip(self.members, finite, strict=True) if not ok]:
            raise UserError(
                f"NaN or infinity in the {what} of {', '.join(names)}, by update {self.updates}. "
                "Lower trainer.learning_rate. The last checkpoint is kept."
            )

    def measure_inputs(self) -> None:
        """Fix the mean and scale of the inputs from the replay, for the modules that have none yet."""
        network, weights = self.stack.network, self.stack.weights
        for name, part in (item for item in network.inputs if network.centres(item[1])):
            seen = self.replay.arrays[f"obs.{name}"][: len(self.replay)].reshape(len(self.replay), -1)
            fresh = ~weights[f"mean.{name}"].any((1, 2))
            weights[f"mean.{name}"][fresh] = np.tile(seen.mean(0, float), network.frames)
            if network.scales(part):
                seen = seen.astype(float)
                scale = np.maximum(seen.std(0), np.ptp(seen, 0) / 4)  # a rare value must not become a huge one
                weights[f"gain.{name}"][fresh] = np.tile(1 / np.where(scale > 1e-6, scale, 1), network.frames)
        self._send("buffers")

    def measure_rewards(self, rows: Any) -> None:
        """Give a module its unit from its first rewards, so that learning is the same whatever their size."""
        rewards = np.abs(self.replay.outcomes[rows, REWARD, self.columns])
        for index in np.flatnonzero((self._units == UNMEASURED) & rewards.any(0)):
            sizes = rewards[:, index]
            self._units[index] = np.median(sizes[sizes > 0]) / self.config.reward_size
            self.unmeasured = bool((self._units == UNMEASURED).any())
            self._send("buffers")

    def metrics(self) -> dict[str, np.ndarray]:
        """The loss in the network's units, and the mean best value in the objective's."""
        return {"loss": self.statistics[LOSS], "value": self.statistics[VALUE] * self._units}

    def _send(self, *names: str) -> None:
        for name in names if self.remote else ():
            self.tensors[name].copy_(torch.from_numpy(self.host[name]))

    def publish(self) -> None:
        for name in LEARNED if self.remote else ():
            self.host[name][:] = self.tensors[name].numpy(force=True)
        self._require_finite([all(np.isfinite(w).all() for w in m.weights.values()) for m in self.members], "weights")

    def _saved(self) -> dict[str, np.ndarray]:
        arrays = {name: self.host[name] for name in (*LEARNED, "buffers")} | {"statistics": self.statistics}
        return arrays | ({"priorities": self.priorities.tree} if self.priorities else {})

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return {"updates": self.updates, "admitted": self.admitted, "arrays": self._saved()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.updates, self.admitted = state["updates"], state["admitted"]
        fill(self._saved(), state["arrays"], "The saved optimiser")
        self.unmeasured = bool((self._units == UNMEASURED).any())
        self._send(*LEARNED, "buffers")
