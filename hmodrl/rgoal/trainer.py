"""RGoal as published, learning step by step in any environment with discrete states."""

from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from hmodrl.arrays import Observation
from hmodrl.hierarchy.trainer import Job
from hmodrl.rgoal import kernels
from hmodrl.rgoal.driver import Driver, only_member
from hmodrl.rgoal.module import RgoalModule
from hmodrl.rgoal.picture import save_plan
from hmodrl.rgoal.table import restrict
from hmodrl.spaces import MASK


class RgoalTrainer(Driver):
    """`think` steps of think mode follow the last real step. `children` is a task graph, as in `restrict`."""

    keeps_best = True

    def __init__(
        self,
        job: Job,
        alpha: Annotated[float, Field(gt=0, le=1)] = 0.1,
        beta: NonNegativeFloat = 1.0,
        switch_reward: Annotated[float, Field(lt=0)] = -1.0,
        think: Annotated[NonNegativeInt, Field(le=10**8)] = 10_000,
        children: dict[int, list[int]] | None = None,
    ) -> None:
        self.member = only_member(job, "rgoal")
        self.module = cast(RgoalModule, self.member.module)
        self.table = self.module.table._replace(alpha=alpha, beta=beta, switch_reward=switch_reward)
        restrict(self.table, children or {})
        self.think, self.subgoal, self.move = think, 0, 0
        super().__init__(job, self.member)

    def step(self) -> None:
        table, rng = self.table, self.rng
        s, G = self._read(self.envs.obs)
        if self.envs.first[0] or s == table.landmarks[G]:
            self.subgoal, self.move = kernels.decide(table, s, G, G, rng)
        transition = self.advance(self.move).transition
        s2, _ = self._read(transition.next_obs)
        reward = float(transition.reward.sum())
        self.subgoal, self.move = kernels.learn(table, s, self.subgoal, self.move, reward, s2, G, rng)
        self.updates += 1

    def _read(self, obs: Observation) -> tuple[int, int]:
        """The state and the goal. The environment's mask for that state goes into the table."""
        (s,), (G,) = self.module.read(obs)
        if MASK in obs and obs[MASK].any():
            self.table.M[s][np.ix_(self.table.landmarks != s, np.flatnonzero(~obs[MASK][0]))] = -np.inf
        return s, G

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"next": [self.subgoal, self.move]}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.subgoal, self.move = np.mod(state["next"], [len(self.table.landmarks), self.table.moves])

    def finish(self) -> dict[str, Any]:
        if self.table.M.shape[2] > self.table.moves:
            kernels.think_between_landmarks(self.table, self.think, self.rng)
        save_plan(self.job, self.member)
        return {}
