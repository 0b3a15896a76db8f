"""Runs the RGoal paper's fifteen curves in the compiled loop, and plots them."""

from itertools import product
from typing import Any

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.rgoal import paper
from hmodrl.rgoal.draw import draw_curves
from hmodrl.rgoal.driver import only_member
from hmodrl.rgoal.picture import rooms_of, save_plan
from hmodrl.storage import inside

TRIALS = list(product(paper.EXPERIMENTS, paper.CONDITIONS))


class RoomsPaperTrainer(Trainer):
    """The paper's schedule takes 42M steps. Another budget stretches every phase alike.

    The module keeps the table of the first curve: experiment 1, pretrained and with thinking.
    """

    keeps_best = reads_settings = False

    def __init__(self, job: Job, pretrain_subgoals: bool = True) -> None:
        self.job, self.member, env = job, only_member(job, "rgoal"), rooms_of(job)
        if env is None or len(env.landmarks) < 2 or env.closed:
            raise UserError("the paper's experiments need hmodrl/Rooms-v0, with two or more landmarks, all open.")
        marks = len(env.landmarks)
        if self.member.weights["M"].shape != (len(env.successors), marks, env.successors.shape[1] + marks):
            raise UserError(f"{self.member.name} needs the map's own landmarks, and subgoals=true.")
        self.env, full = env, paper.Schedule(pretrain_subgoals=pretrain_subgoals)
        total = sum(full.steps(paper.CONDITIONS[condition]) for _, condition in TRIALS)
        if job.steps * full.window < total:
            raise UserError(f"the paper's experiments need at least {-(-total // full.window)} steps.")
        phases = {name: getattr(full, name) * job.steps // total for name in ("pretrain", "think", "window")}
        self.schedule = full._replace(**phases)
        self.set_state({"curves": []})

    @property
    def done(self) -> bool:
        return len(self.curves) == len(TRIALS)

    def step(self) -> None:
        experiment, condition = TRIALS[len(self.curves)]
        table, curve = paper.trial(
            self.env, paper.EXPERIMENTS[experiment], paper.CONDITIONS[condition], self.schedule, self.job.seed
        )
        if not self.curves:
            self.member.weights["M"][:] = table.M
        self.set_state({"curves": [*self.curves, curve]})

    def metrics(self) -> dict[str, float]:
        return {"paper/last_window": self.curves[-1][-1]} if self.curves else {}

    def get_state(self) -> dict[str, Any]:
        return {"curves": self.curves}

    def set_state(self, state: dict[str, Any]) -> None:
        self.curves: list[list[float]] = state["curves"]
        done = TRIALS[: len(self.curves)]
        self.steps = self.updates = sum(self.schedule.steps(paper.CONDITIONS[name]) for _, name in done)

    def finish(self) -> dict[str, Any]:
        curves: dict[str, dict[str, np.ndarray]] = {name: {} for name in paper.EXPERIMENTS}
        results = []
        for (experiment, condition), curve in zip(TRIALS, self.curves, strict=True):
            curves[experiment][condition] = np.array([curve])
            level, windows = paper.plateau(np.array(curve))
            steps = self.schedule._replace(windows=windows).steps(paper.CONDITIONS[condition])
            results.append(
                {"experiment": experiment, "condition": condition, "level": level, "steps": steps, "scores": curve}
            )
        draw_curves(curves, self.schedule).savefig(inside(self.job.folder, "paper.png"), dpi=100)
        save_plan(self.job, self.member)
        return {"paper": results}

    def close(self) -> None:
        pass
