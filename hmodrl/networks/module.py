"""A module maps observations to action values. It acts and never learns."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from hmodrl.arrays import NO_WEIGHTS, Array, Observation, State


class Module(Protocol):
    """All but the call are optional."""

    weights: Mapping[str, np.ndarray] = NO_WEIGHTS
    """What a run saves. Loading fills the arrays in place."""

    trainer: str | None = None
    """The kind of stage that trains it, where a config lists no stages."""

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Action values `[envs, actions]`, and the next state. `first` `[envs]` marks the start of an episode."""

    def look_below(self, values: Callable, members: Mapping[str, Any]) -> None:
        """Is handed the `values` function of the layer below, and its members in the same order."""
        return
