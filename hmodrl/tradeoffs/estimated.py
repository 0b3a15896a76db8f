"""Stands in for the check on real episodes, where a run has only data."""

from typing import Any

import numpy as np

from hmodrl import settings
from hmodrl.abam.mixture import Mixture
from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.offline.estimate import choices, estimate, usable
from hmodrl.tradeoffs.check import offer
from hmodrl.tradeoffs.measures import undominated
from hmodrl.tradeoffs.preferences import alone, runnable, unchecked


class EstimateTrainer(Trainer):
    """Offers each module alone whose returns the data can estimate. If it can for none, they stay unchecked."""

    needs_members = keeps_best = reads_settings = False

    def __init__(self, job: Job) -> None:
        self.job, self.steps, self.updates, self.done = job, 0, 0, False
        self.policies: list[dict[str, Any]] = []

    def step(self) -> None:
        job, layer, rng = self.job, self.job.layer, np.random.default_rng(self.job.seed)
        if job.data is None:
            raise UserError("A stage with `updates` needs `data`, and there is none.")
        data, chosen = usable(job.data(), rng), []
        candidates = [alone(member.name) for member in layer.members if member.settings.threshold != "closed"]
        for candidate in candidates:
            layer.mixture = Mixture([runnable(settings.Policy(**candidate), layer, "")], [1.0])
            chosen.append(choices(job.hierarchy, data))
        found = [
            candidate | {"returns": x.mean.tolist(), "errors": (x.error / 2).tolist(), "episodes": len(data.lengths)}
            for candidate, x in zip(candidates, estimate(np.array(chosen), data, rng), strict=True)
            if x.reliable
        ]
        self.policies, self.done = [found[index] for index in undominated([x["returns"] for x in found])], True

    def finish(self) -> dict[str, Any]:
        job = self.job
        return offer(job, self.policies or unchecked(job.layer, job.task.spaces), estimated=bool(self.policies))

    def metrics(self) -> dict[str, float]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}
