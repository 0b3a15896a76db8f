"""A gate maps the output of the layer above to its own layer's thresholds."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from hmodrl.arrays import NO_WEIGHTS, Array, Observation
from hmodrl.errors import UserError, choices
from hmodrl.schema import Settings, parse
from hmodrl.settings import Threshold, level


class Gate(Protocol):
    weights: Mapping[str, np.ndarray] = NO_WEIGHTS
    """Optional: what a gate that learns saves with the run."""

    trainer: str | None = None
    """Optional: the kind of stage that trains it, where a config lists no stages."""

    def __call__(self, above: Array, obs: Observation) -> Array:
        """Thresholds `[envs, modules]`, infinite when closed. `above` is `[envs]`, and 0 in the top layer."""


def threshold_row(names: list[str], thresholds: Mapping[str, Threshold], default: Threshold) -> np.ndarray:
    return np.array([level(thresholds.get(name, default)) for name in names], np.float32)


def require_known(given: Mapping[str, Any], names: list[str]) -> None:
    for name in given.keys() - set(names):
        raise UserError(f"the layer has no module {name!r}. {choices(name, names)}")


class _Answer(Settings):
    thresholds: dict[str, Threshold]


class GateFunction(Gate):
    """The user's `function(above, obs) -> {module: threshold}`, called for each environment in turn.

    `above` is the name of the upper layer's output, or None. A module that is not named is closed.
    """

    def __init__(self, function: Callable, names: list[str], outputs_above: list[str]) -> None:
        self.function, self.names = function, names
        self.outputs: list[str | None] = [*outputs_above] or [None]

    def __call__(self, above: Array, obs: Observation) -> Array:
        rows = []
        for env, output in enumerate(above):
            thresholds = self.function(self.outputs[output], {name: part[env] for name, part in obs.items()})
            if not isinstance(thresholds, Mapping):
                raise UserError(f"A gate function must return a dict of thresholds, and gave {thresholds!r:.60}.")
            require_known(thresholds, self.names)
            thresholds = parse(_Answer, {"thresholds": thresholds}, "the gate function").thresholds
            rows.append(threshold_row(self.names, thresholds, "closed"))
        return np.array(rows)
