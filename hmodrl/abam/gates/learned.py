"""A network that sets the thresholds from the output above and the observation."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field

from hmodrl import settings
from hmodrl.abam.gates import threshold_row
from hmodrl.arrays import Array, Observation, namespace
from hmodrl.errors import UserError
from hmodrl.networks.stack import DqnModule, Stack
from hmodrl.spaces import MASK, Part, Spaces

ABOVE = "output_above"  # the part that a gate's network reads beside the observation
MAX_CHOICES = 1024
Hidden = Sequence[int]


class GateNetworks:
    """Q-networks that belong to a gate. They have no memory, because a gate has no state."""

    def __init__(self, count: int, spaces: Spaces, hidden: Hidden, rng: np.random.Generator) -> None:
        network = settings.parse(settings.Network, {"hidden": hidden, "dueling": spaces.actions > 1, "shortcut": 0})
        self.spaces, self.modules = spaces, [DqnModule(spaces, network, rng) for _ in range(count)]
        self.stack = Stack(self.modules)

    def __call__(self, obs: Observation, like: Array) -> Array:
        """Values `[envs, networks, actions]`. `like` is any `[envs]` array."""
        return self.stack(obs, None, like != like)[0]


def reading(spaces: Spaces, inputs: Sequence[str] | None) -> dict[str, Part]:
    return spaces.reading([name for name in spaces.parts if name != MASK] if inputs is None else list(inputs)).parts


class LearnedGate:
    """A Q-network over rows of thresholds. A row opens up to `together` modules, at 0, and closes the others.

    `levels` adds rows in which one of several open modules has that threshold in place of 0.
    """

    def __init__(
        self,
        names: list[str],
        outputs_above: list[str],
        spaces: Spaces,
        rng: np.random.Generator,
        inputs: list[str] | None = None,
        hidden: Hidden = (256,),
        together: Annotated[int, Field(ge=1, le=8)] = 1,
        levels: Sequence[settings.Share] = (),
    ) -> None:
        rows: list[dict[str, float]] = []
        ordered = sorted(names)  # so that a change of priority leaves the network's outputs their meaning
        for group in (group for size in range(1, together + 1) for group in combinations(ordered, size)):
            rows.append(row := dict.fromkeys(group, 0.0))
            rows += [row | {name: level} for name in group for level in levels if len(group) > 1]
            if len(rows) > MAX_CHOICES:
                raise UserError(f"it would choose among more than {MAX_CHOICES} rows. Lower `together`.")
        self.table = np.array([threshold_row(names, row, "closed") for row in rows])
        parts = reading(spaces, inputs)
        if outputs_above:
            parts = parts | {ABOVE: Part(kind="classes", shape=(), classes=len(outputs_above))}
        self.networks = GateNetworks(1, Spaces(parts=parts, actions=len(rows)), hidden, rng)

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return self.networks.stack.weights

    def values(self, above: Array, obs: Observation) -> Array:
        """The return expected from each row, `[envs, 1, rows]`."""
        return self.networks(obs | {ABOVE: above}, above)

    def __call__(self, above: Array, obs: Observation) -> Array:
        return namespace(above).asarray(self.table)[self.values(above, obs)[:, 0].argmax(1)]
