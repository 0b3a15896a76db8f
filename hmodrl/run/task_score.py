"""How often, and how soon, an agent does its task in the episodes that are scored."""

from typing import Any

import numpy as np

from hmodrl.hierarchy.rollout import Step
from hmodrl.rgoal.automaton import FINISHED, LOST, Term, advance, parse
from hmodrl.run.plan import Plan


class TaskScore:
    """Is shown each step of a rollout. It follows the events itself, and takes no word of the planner's."""

    def __init__(self, plan: Plan) -> None:
        self.hierarchy, task = plan.hierarchy, plan.config.task
        self.task = None if task is None else parse(task, plan.hierarchy.events)
        self.lengths: list[int | None] = []  # for each episode: the steps until it was done
        self._under_way: dict[int, tuple[Term, int]] = {}

    def __call__(self, step: Step) -> None:
        if self.task is None:
            return
        now = step.transition
        for env, label in enumerate(self.hierarchy.labels(now.infos).tolist()):
            left, steps = self._under_way.get(env, (self.task, 0))
            if left not in (FINISHED, LOST) and (now.idle is None or not now.idle[env]):
                self._under_way[env] = left, steps = advance(left, label), steps + 1
            if now.ended[env]:
                self.lengths.append(steps if left == FINISHED else None)
                del self._under_way[env]

    def summary(self, episodes: int) -> dict[str, Any]:
        """Of the latest `episodes`."""
        done = [steps for steps in self.lengths[-episodes:] if steps]
        found = {"task_done": len(done) / episodes, "task_steps_mean": float(np.mean(done)) if done else None}
        return found if self.task else {}
