"""Trains an RGoal module frugally: it seeks out untried moves, and every step teaches every landmark."""

from typing import Any, cast

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job
from hmodrl.rgoal.discovery import find_landmarks
from hmodrl.rgoal.driver import Driver, only_member
from hmodrl.rgoal.model import Memory
from hmodrl.rgoal.module import RgoalModule
from hmodrl.rgoal.picture import rooms_of, save_plan
from hmodrl.rgoal.table import NO_ROUTE
from hmodrl.storage import fill, inside


class FrugalTrainer(Driver):
    def __init__(self, job: Job) -> None:
        self.member = only_member(job, "rgoal")
        self.module = cast(RgoalModule, self.member.module)
        self.memory = Memory(len(self.module.table.M), self.module.table.moves)
        self.asked = np.zeros(len(self.module.marks), bool)  # the goals that episodes have set
        super().__init__(job, self.member)

    def step(self) -> None:
        (s,), goals = self.module.read(self.envs.obs)
        self.asked[goals] = True
        self.memory.forbid(s, self.forbidden())
        transition = self.advance(action := self.memory.explore(s, self.rng)).transition
        (s2,), _ = self.module.read(transition.next_obs)
        self.memory.add(s, action, transition.reward.sum(), s2, transition.terminated[0])
        self.updates += 1

    def publish(self) -> None:
        self.memory.teach(self.module.table)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {f"{self.tag}/tried": self.memory.tried()}

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return super().get_state() | {"memory": self.memory.get_state(), "asked": {"asked": self.asked}}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.memory.set_state(state["memory"])
        fill({"asked": self.asked}, state["asked"], "The checkpoint")

    def finish(self) -> dict[str, Any]:
        self.publish()
        self._require_routes()
        found = find_landmarks(self.memory.neighbours()) if self.module.unmarked else []
        save_plan(self.job, self.member, found)
        if self.module.unmarked and (env := rooms_of(self.job)):
            marked = np.array([list(row) for row in env.grid.rows])
            for cell in found:
                marked[env.grid.positions[cell]] = "*"
            inside(self.job.folder, "landmarks.txt").write_text("".join("".join(row) + "\n" for row in marked))
        states = [state + self.module.marks.start for state in found]
        return {"moves_tried": self.memory.tried()} | ({"landmarks_found": states} if self.module.unmarked else {})

    def _require_routes(self) -> None:
        """Once every move has been tried, a goal with no way in will never have one."""
        if self.memory.tried() == 1 and self.memory.quota > 2:
            table = self.module.table
            routes = (table.M[..., : table.moves].max(2) > NO_ROUTE).sum(0)  # one is from the landmark itself
            for lost in np.flatnonzero(self.asked & (routes < 2)):
                raise UserError(
                    f"Landmark {self.module.marks.names[lost]} cannot be reached: every move was tried in "
                    "every state that was met, and none led there."
                )
