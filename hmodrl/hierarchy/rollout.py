"""The one loop that runs a hierarchy in environments. Training, evaluation and recording all consume it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hmodrl.arrays import State
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Explore, Trace
from hmodrl.networks.module import EVENTS
from hmodrl.objectives import Transition
from hmodrl.vector.batch import Envs


class Episode(NamedTuple):
    env: int
    returns: np.ndarray  # [components], undiscounted


class Step(NamedTuple):
    transition: Transition
    traces: dict[str, Trace]
    state: State  # the hierarchy's, before the step
    next_state: State
    episodes: list[Episode]  # those that ended at this step


class Rollout:
    """An endless iterator of steps, which can be saved and taken up again."""

    def __init__(self, hierarchy: Hierarchy, envs: Envs, explore: Mapping[str, Explore] | None = None) -> None:
        self.hierarchy, self.envs, self.explore = hierarchy, envs, explore
        self.state: State = None
        self._returns = np.zeros((len(envs), max(envs.spaces.rewards, 1)))
        self._events = np.zeros(len(envs), np.int64)  # of the last step

    def __iter__(self) -> "Rollout":
        return self

    def __next__(self) -> Step:
        envs, state = self.envs, self.state
        if envs.cut:
            self._returns[:] = 0
        obs = envs.obs | {EVENTS: self._events} if self.hierarchy.events else envs.obs
        action, self.state, traces = self.hierarchy.step(obs, state, envs.first, self.explore)
        transition = envs.step(action)
        if self.hierarchy.events:
            self._events = self.hierarchy.labels(transition.infos)
        self._returns = self._returns + transition.reward  # += takes twice as long on one number
        episodes = []
        for env in envs.ended:
            episodes.append(Episode(env, self._returns[env].copy()))
            self._returns[env] = 0
        return Step(transition, traces, state, self.state, episodes)

    def get_state(self) -> dict[str, Any]:
        returns = self._returns.copy()
        return {"envs": self.envs.get_state(), "state": self.state, "returns": returns, "events": self._events}

    def set_state(self, state: dict[str, Any]) -> None:
        """An environment that cannot repeat its episode starts a new one."""
        self.envs.set_state(state["envs"])
        self.state, self._returns = state["state"], state["returns"].copy()
        self._events = state.get("events", self._events)
