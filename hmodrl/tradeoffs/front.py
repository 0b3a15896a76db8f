"""The check, which also keeps the points that no weighting would choose, and then scores the front."""

from typing import Any

import numpy as np

from hmodrl.hierarchy.evaluate import evaluate
from hmodrl.hierarchy.layer import Layer
from hmodrl.hierarchy.trainer import Job
from hmodrl.settings import Count, Share
from hmodrl.tradeoffs.check import CONFIRM, GAIN, CheckTrainer, standard_error
from hmodrl.tradeoffs.limits import ranges
from hmodrl.tradeoffs.measures import describe_front, require_front
from hmodrl.tradeoffs.preferences import prefer
from hmodrl.tradeoffs.search import Arbiters
from hmodrl.vector.task import Task


class FrontTrainer(CheckTrainer):
    """An accumulator is a timer: it can hand control from one module to another at a set step, as no weighting can."""

    from_data = None

    def __init__(
        self, job: Job, gamma: Share = 0.99, reference: list[float] | None = None, arbiters: Arbiters = None,
        episodes: Count = 2, max_episodes: Count | None = None, scoring_episodes: Count = 100,
        max_steps: Count = 10_000,
    ) -> None:  # fmt: skip
        super().__init__(job, gamma, arbiters, episodes, max_episodes, max_steps)
        self.reference, self.scoring_episodes = reference, scoring_episodes

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        require_front(task, args.get("reference"))
        CheckTrainer.check_stage(layer, task, args)

    def adds(self, new: np.ndarray, others: np.ndarray) -> bool:
        """Also if no other comes close to it in every discounted return."""
        near = others[:, 1] + GAIN[self.noisy] * ranges(others[:, 1]) >= new[1]
        return not near.all(1).any() or super().adds(new, others)

    def contenders(self, returns: np.ndarray) -> np.ndarray:
        """Also those that no other beats by two standard errors in every discounted return."""
        kept, discounted = super().contenders(returns), returns[:, :, 1]
        for index in np.flatnonzero(~kept):
            lead = discounted - discounted[index]
            least = lead.mean(1) - 2 * standard_error(lead)
            kept[index] = not ((least >= -1e-9).all(1) & (least > 1e-9).any(1)).any()
        return kept

    def finish(self) -> dict[str, Any]:
        """The front is scored on episodes that had no part in choosing it."""
        job, summary = self.job, super().finish()
        acting, where = job.layer.mixture, f"layers.{job.layer.name}.checked.point"
        points, scores = [], []
        for point in range(len(self.policies())):
            prefer(job.hierarchy, job.task.spaces, point=point)
            points.append({where: point, "preference": None, "at_least": None})
            fresh = (*job.seed, CONFIRM + 1)
            scores.append(evaluate(job.hierarchy, job.task, self.scoring_episodes, fresh, self.max_steps, self.gamma))
        job.layer.mixture = acting
        return summary | describe_front(points, scores, job.task, self.gamma, self.reference)
