"""Traces the trade-off between objectives by sweeping the arbitration of modules that were trained once."""

from typing import Any

from hmodrl.hierarchy.evaluate import evaluate
from hmodrl.hierarchy.layer import Layer
from hmodrl.hierarchy.trainer import Job
from hmodrl.settings import Count, Share
from hmodrl.tradeoffs.measures import describe_front, horizon, require_front, undominated
from hmodrl.tradeoffs.search import Arbiters, Candidate, SearchTrainer
from hmodrl.vector.task import Task


class ParetoTrainer(SearchTrainer):
    """The search, in which every candidate whose discounted return vector is not dominated is a leader."""

    def __init__(
        self, job: Job, gamma: Share = 0.99, reference: list[float] | None = None, arbiters: Arbiters = None,
        episodes: Count = 1, max_episodes: Count = 16, scoring_episodes: Count = 100, max_steps: Count = 10_000,
    ) -> None:  # fmt: skip
        super().__init__(job, arbiters, episodes, max_episodes, horizon(gamma, max_steps))
        self.gamma, self.reference, self.scoring = gamma, reference, (scoring_episodes, max_steps)

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        require_front(task, args.get("reference"))

    def leaders(self, among: list[Candidate]) -> list[Candidate]:
        return [among[index] for index in undominated([candidate.discounted for candidate in among])]

    def finish(self) -> dict[str, Any]:
        """The front is scored on episodes that had no part in choosing it."""
        leaders = self.leaders(self.proven())
        leaders += [one for one in self.leaders(self.played) if not any(one is other for other in leaders)]
        arrangements = [leader.arrangement for leader in leaders] or [self.start]
        (episodes, cap), scores = self.scoring, []
        for arrangement in arrangements:
            self.space.apply(arrangement)
            fresh = (*self.job.seed, self.max_episodes + 1)
            scores.append(evaluate(self.job.hierarchy, self.job.task, episodes, fresh, cap, self.gamma))
        points = [self.space.overrides(arrangement) for arrangement in arrangements]
        return super().finish() | describe_front(points, scores, self.job.task, self.gamma, self.reference)
