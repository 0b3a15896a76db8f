"""A network that sets the thresholds from the output above and the observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np
from pydantic import Field

from hmodrl import schema, settings
from hmodrl.abam.gates import Gate, threshold_row
from hmodrl.arrays import Array, Observation, namespace
from hmodrl.errors import UserError
from hmodrl.networks.stack import DqnModule, Stack
from hmodrl.schema import Configured
from hmodrl.spaces import MASK, Part, Spaces

ABOVE = "output_above"  # the part that a gate's network reads beside the observation
MAX_CHOICES = 1024
Hidden = Sequence[int]


class GateNetworks:
    """Q-networks that belong to a gate. They have no memory, because a gate has no state."""

    def __init__(self, count: int, spaces: Spaces, hidden: Hidden, rng: np.random.Generator) -> None:
        network = schema.parse(settings.Network, {"hidden": hidden, "dueling": spaces.actions > 1, "shortcut": 0})
        self.spaces, self.modules = spaces, [DqnModule(spaces, network, rng, None) for _ in range(count)]
        self.stack = Stack(self.modules)

    def __call__(self, obs: Observation, like: Array) -> Array:
        """Values `[envs, networks, actions]`. `like` is any `[envs]` array."""
        return self.stack(obs, None, like != like)[0]


def reading(spaces: Spaces, inputs: Sequence[str] | None) -> dict[str, Part]:
    return spaces.reading([name for name in spaces.parts if name != MASK] if inputs is None else list(inputs)).parts


@dataclass
class LearnedGate(Configured, Gate):
    """A Q-network whose actions are rows of thresholds. A stage of the kind `gate` trains it from reward.

    Args:
        inputs: The parts of the observation that it reads, beside the output above. All, by default.
        hidden: The widths of its hidden layers.
        together: A row opens up to this many modules, at 0, and closes the others.
        levels: Adds rows in which one of several open modules has this threshold in place of 0.
    """

    inputs: list[str] | None = None
    hidden: Hidden = (256,)
    together: Annotated[int, Field(ge=1, le=8)] = 1
    levels: Sequence[settings.Share] = ()

    trainer = "gate"

    def attach(self, names: list[str], outputs_above: list[str], spaces: Spaces, rng: np.random.Generator) -> None:
        rows: list[dict[str, float]] = []
        ordered = sorted(names)  # so that a change of priority leaves the network's outputs their meaning
        for group in (group for size in range(1, self.together + 1) for group in combinations(ordered, size)):
            rows.append(row := dict.fromkeys(group, 0.0))
            rows += [row | {name: level} for name in group for level in self.levels if len(group) > 1]
            if len(rows) > MAX_CHOICES:
                raise UserError(f"it would choose among more than {MAX_CHOICES} rows. Lower `together`.")
        self.table = np.array([threshold_row(names, row, "closed") for row in rows])
        parts = reading(spaces, self.inputs)
        if outputs_above:
            parts = parts | {ABOVE: Part(kind="classes", shape=(), classes=len(outputs_above))}
        self.networks = GateNetworks(1, Spaces(parts=parts, actions=len(rows)), self.hidden, rng)
        self.weights = self.networks.stack.weights

    def values(self, above: Array, obs: Observation) -> Array:
        """The return expected from each row, `[envs, 1, rows]`."""
        return self.networks(obs | {ABOVE: above}, above)

    def __call__(self, above: Array, obs: Observation) -> Array:
        return namespace(above).asarray(self.table)[self.values(above, obs)[:, 0].argmax(1)]
