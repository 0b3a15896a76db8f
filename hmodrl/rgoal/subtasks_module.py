"""RGoal with state abstraction: one table for getting about, shared by every task."""

from typing import Any

import numpy as np

from hmodrl.arrays import Observation, State
from hmodrl.errors import UserError
from hmodrl.networks.module import Module
from hmodrl.rgoal import subtasks
from hmodrl.rgoal.landmarks import discrete
from hmodrl.rgoal.outline import outline
from hmodrl.rgoal.table import NO_ROUTE, check_fits, new_table
from hmodrl.settings import Count
from hmodrl.spaces import Spaces


class ErrandsModule(Module):
    """The state is cell × `tasks` + task. `landmarks` are cells, and the first `moves` actions are the moves."""

    trainer = "errands"

    def __init__(self, spaces: Spaces, landmarks: list[int], tasks: Count, moves: Count, state: str = "obs") -> None:
        self.state, self.tasks, self.part = state, tasks, discrete(spaces, state)
        if self.part.classes % tasks or moves >= spaces.actions:
            raise UserError(
                f"tasks must divide the {self.part.classes} states, and moves must be fewer than the "
                f"{spaces.actions} actions: they are {tasks} and {moves}."
            )
        self.table = new_table(self.part.classes // tasks, landmarks, moves, NO_ROUTE, subgoals=False)
        check_fits(tasks, len(landmarks), max(len(landmarks), spaces.actions))
        self.completion = np.full((tasks, len(landmarks), spaces.actions - moves), NO_ROUTE)
        self.weights = {"M": self.table.M, "completion": self.completion}

    def read(self, obs: Observation) -> tuple[np.ndarray, np.ndarray]:
        """The cells and the tasks, each `[envs]`."""
        return np.divmod(obs[self.state] - self.part.start, self.tasks)

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        cell, task = self.read(obs)
        return subtasks.action_values(self.table, self.completion, cell, task), {"cell": cell, "task": task}

    def outline(self, state: State, env: int) -> dict[str, Any]:
        """It knows the next leg, and the cost of all that follows it."""
        cells, travel = self.table.landmarks.tolist(), self.table.M[state["cell"][env]].max(1)
        values = travel + self.completion[state["task"][env]].max(1)
        g, known = values.argmax(), values.max() > NO_ROUTE / 2
        legs = [(str(cells[g]), -travel[g])] if known else []
        return outline(((str(cell), cell) for cell in cells), legs, -values[g] if known else None, "reward")
