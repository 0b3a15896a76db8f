"""An objective turns a batch of transitions into one module's reward and end signal."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from hmodrl.arrays import Array, Observation


class Transition(NamedTuple):
    """One step of each environment. At the end of an episode, `next_obs` is its true final observation."""

    obs: Observation
    action: np.ndarray  # [envs], or [envs, dimensions], counted from 0
    next_obs: Observation
    reward: np.ndarray  # [envs, components]; a scalar reward is one component
    terminated: np.ndarray  # [envs]
    ended: np.ndarray  # [envs]: terminated or truncated
    infos: tuple[dict[str, Any], ...]
    first: Any = None  # [envs]: `obs` began its episode
    idle: np.ndarray | None = None  # [envs]: those that took no step, as a vector environment's do while they reset


class Objective(Protocol):
    """All but the call are optional."""

    reached: Callable[[Observation], Array] | None = None
    """Whether the observation shows it as reached, `[envs]`. An upper layer can then decide again on arrival."""

    step_reward: float = 0.0
    """The reward of every step until it is reached. An episode that terminates first is charged for all the steps
    to come, so that dying is no way to save them."""

    info_keys: tuple[str, ...] = ()
    """The keys of `info` that it waits for. Training that never sees one is an error."""

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        """The reward `[envs]`, and whether the objective is now reached `[envs]`, which ends it."""

    def check(self) -> None:
        """Raises UserError if it cannot be learned here."""
        return
