"""A module maps observations to action values. It acts and never learns."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np

from hmodrl.arrays import NO_WEIGHTS, Array, Observation, State
from hmodrl.spaces import Part

EVENTS = "$events"  # in an observation: a bit for each of a module's `events` that happened at the last step
ABOVE = "$above"  # in the observation of a module that `hands` parts down: the output of the layer above


class Module(Protocol):
    """All but the call are optional."""

    weights: Mapping[str, np.ndarray] = NO_WEIGHTS
    """What a run saves. Loading fills the arrays in place."""

    trainer: str | None = None
    """The kind of stage that trains it, where a config lists no stages."""

    events: tuple[str, ...] = ()
    """The keys of `info` that it is told of, as `obs[EVENTS]`."""

    hands: Mapping[str, Part] = MappingProxyType({})
    """Parts that it adds to the observation of the layers below. Their values are its next state's "hands"."""

    set_weights: Callable[[Mapping[str, np.ndarray]], None] | None = None
    """For weights whose shapes depend on what was learned. Loading calls it, in place of filling them."""

    set_task: Callable[[Any, bool], None] | None = None
    """Takes a task. If the flag is true, it refuses one that it knows no way to do."""

    outline: Callable[[State, int], dict[str, Any]] | None = None
    """What a planner means to do in one environment, given its state after a step. See rgoal/outline.py."""

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Action values `[envs, actions]`, and the next state. `first` `[envs]` marks the start of an episode."""

    def look_below(self, values: Callable, members: Mapping[str, Any]) -> None:
        """Is handed the `values` function of the layer below, and its members in the same order."""
        return
