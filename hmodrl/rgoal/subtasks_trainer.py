"""Trains an errands module: first try every move from every cell, then every deed of every task."""

from typing import Any, cast

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job
from hmodrl.rgoal.driver import Driver, only_member
from hmodrl.rgoal.model import Memory
from hmodrl.rgoal.subtasks import DONE, UNTRIED, action_values, complete
from hmodrl.rgoal.subtasks_module import ErrandsModule
from hmodrl.rgoal.table import NO_ROUTE
from hmodrl.storage import fill

OPTIMISM = 1e4  # the value of an untried deed, while exploring


class ErrandsTrainer(Driver):
    def __init__(self, job: Job) -> None:
        member = only_member(job, "errands")
        self.module = cast(ErrandsModule, member.module)
        self.table = self.module.table
        self.memory = Memory(len(self.table.M), self.table.moves)
        self.next_tasks = np.full(self.module.completion.shape, UNTRIED)
        self.rewards = np.zeros(self.module.completion.shape)
        super().__init__(job, member)

    def step(self) -> None:
        moves, (cells, tasks) = self.table.moves, self.module.read(self.envs.obs)
        cell, task, forbidden = cells[0], tasks[0], self.forbidden()
        underfoot = self.table.landmarks == cell
        self.memory.forbid(cell, forbidden[forbidden < moves])
        for deed in forbidden[forbidden >= moves] - moves:
            self.next_tasks[task, underfoot, deed], self.rewards[task, underfoot, deed] = task, NO_ROUTE

        action = self.memory.towards_untried(cell, self.rng)
        if action is None:
            self.memory.teach(self.table)
            hopes = complete(self.table, self.next_tasks, self.rewards, OPTIMISM)
            action = int(action_values(self.table, hopes, cells, tasks).argmax())
        transition = self.advance(action).transition
        reward, ended = transition.reward.sum(), transition.terminated[0]
        (next_cell,), (next_task,) = self.module.read(transition.next_obs)
        if action < moves:
            self.memory.add(cell, action, reward, next_cell, ended)
        else:
            deed = task, underfoot, action - moves
            self.next_tasks[deed], self.rewards[deed] = DONE if ended else next_task, reward
        self.updates += 1

    def publish(self) -> None:
        self.memory.teach(self.table)
        self.module.completion[:] = complete(self.table, self.next_tasks, self.rewards, NO_ROUTE)

    def metrics(self) -> dict[str, float]:
        deeds = float((self.next_tasks != UNTRIED).sum())
        return super().metrics() | {
            f"{self.tag}/tried": self.memory.tried(),
            f"{self.tag}/deeds_known": deeds,
        }

    def _deeds(self) -> dict[str, np.ndarray]:
        return {"next_tasks": self.next_tasks, "rewards": self.rewards}

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return super().get_state() | {"memory": self.memory.get_state(), "deeds": self._deeds()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.memory.set_state(state["memory"])
        fill(self._deeds(), state["deeds"], "The checkpoint")

    def finish(self) -> dict[str, Any]:
        self.publish()
        for cell in self.table.landmarks if self.memory.tried() == 1 else ():
            if not self.memory.counts[cell].any():
                raise UserError(f"Landmark {cell} cannot be reached: every move was tried, and none led there.")
        return {"moves_tried": self.memory.tried()}
