"""The RGoal table as a module, for any environment with discrete states."""

from typing import Any

import numpy as np

from hmodrl.arrays import Observation, State
from hmodrl.networks.module import Module
from hmodrl.rgoal import kernels
from hmodrl.rgoal.landmarks import Given, Landmarks, discrete
from hmodrl.rgoal.outline import outline
from hmodrl.rgoal.table import NO_ROUTE, check_fits, new_table
from hmodrl.spaces import Spaces


class RgoalModule(Module):
    """Gives M(s, g, ·) for the moves, after greedily choosing the subgoal g.

    `state` names the part of the observation that is s. `goal` names the part that is G, or is a fixed state.
    With no `landmarks`, every state can be a goal, and there are no subgoal actions.
    """

    trainer = "frugal"

    def __init__(
        self,
        spaces: Spaces,
        rng: np.random.Generator,
        landmarks: Given,
        state: str = "cell",
        goal: int | str = "goal",
        subgoals: bool = True,
        initial: float = -50.0,
    ) -> None:
        self.state, self.goal, self.unmarked = state, goal, not landmarks
        part = discrete(spaces, state)
        check_fits(part.classes, len(landmarks) or part.classes, spaces.actions)
        self.marks = Landmarks(landmarks or list(range(part.start, part.start + part.classes)), part)
        if isinstance(goal, str):
            discrete(spaces, goal)
        else:
            self.marks.goals(np.array([goal]))
        self._switches, self._rng = subgoals and not self.unmarked, rng  # the greedy choice draws nothing
        table = new_table(part.classes, self.marks.states, spaces.actions, initial, self._switches, rng)
        self.table = table._replace(alpha=0.0, beta=np.inf)
        self.weights = {"M": table.M}

    def read(self, obs: Observation) -> tuple[np.ndarray, np.ndarray]:
        """The states, counted from 0, and the goals' numbers among the landmarks, each `[envs]`."""
        states = obs[self.state]
        goals = obs[self.goal] if isinstance(self.goal, str) else np.full(len(states), self.goal)
        return states - self.marks.start, self.marks.goals(goals)

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        s, G = self.read(obs)
        g = G.copy() if state is None else np.where(first | (state["goal"] != G), G, state["subgoal"])
        for env in np.flatnonzero(self.marks.at(obs[self.state]) >= 0) if self._switches else ():
            g[env], _ = kernels.decide(self.table, s[env], g[env], G[env], self._rng)
        return self.table.M[s, g, : self.table.moves].clip(2 * NO_ROUTE), {"subgoal": g, "goal": G, "state": s}

    def outline(self, state: State, env: int) -> dict[str, Any]:
        s, g, G = (state[key][env] for key in ("state", "subgoal", "goal"))
        stops = [(s, g)] + [(self.table.landmarks[g], G)] * bool(g != G)
        legs = [(self.marks.names[to], -self.table.M[start, to].max()) for start, to in stops]
        cost = sum(length for _, length in legs)
        return outline(self.marks.placed(), legs, cost if cost < -NO_ROUTE / 2 else None, "reward")

    def value(self, obs: Observation) -> np.ndarray:
        """The return expected until the goal, `[envs]`."""
        return self.table.M[self.read(obs)].max(1)
