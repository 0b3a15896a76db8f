"""Traces the trade-off between objectives by sweeping the arbitration of modules that were trained once."""

import importlib.util
import math
from typing import Any

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.evaluate import evaluate
from hmodrl.hierarchy.layer import Layer
from hmodrl.hierarchy.trainer import Job
from hmodrl.settings import Count, Share
from hmodrl.tradeoffs.search import Arbiters, Candidate, SearchTrainer
from hmodrl.vector.task import Task

NEGLIGIBLE = 0.01  # an episode of the sweep stops once the discount has fallen to this
DIGITS = 6  # returns that agree this far, relative to the largest, are one point


class ParetoTrainer(SearchTrainer):
    """The search, in which every candidate whose discounted return vector is not dominated is a leader."""

    def __init__(
        self, job: Job, gamma: Share = 0.99, reference: list[float] | None = None, arbiters: Arbiters = None,
        episodes: Count = 1, max_episodes: Count = 16, scoring_episodes: Count = 100, max_steps: Count = 10_000,
    ) -> None:  # fmt: skip
        horizon = math.ceil(math.log(NEGLIGIBLE, gamma)) if 0 < gamma < 1 else max_steps
        super().__init__(job, arbiters, episodes, max_episodes, min(max_steps, horizon))
        self.gamma, self.reference, self.scoring = gamma, reference, (scoring_episodes, max_steps)

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        components, reference = task.spaces.rewards, args.get("reference")
        if not importlib.util.find_spec("moocore"):
            raise UserError("a front needs moocore. Install it with: pip install moocore")
        if components < 2:
            raise UserError("a front needs a vector reward. Try env.id=deep-sea-treasure-v0.")
        if reference is not None and len(reference) != components:
            raise UserError(f"the reward has {components} components, and the reference point has {len(reference)}.")

    def leaders(self, among: list[Candidate]) -> list[Candidate]:
        return [among[index] for index in undominated([candidate.discounted for candidate in among])]

    def finish(self) -> dict[str, Any]:
        """The front is scored on episodes that had no part in choosing it."""
        import moocore

        leaders = self.leaders(self.proven())
        leaders += [one for one in self.leaders(self.played) if not any(one is other for other in leaders)]
        arrangements = [leader.arrangement for leader in leaders] or [self.start]
        (episodes, cap), returns, steps = self.scoring, [], 0
        for arrangement in arrangements:
            self.space.apply(arrangement)
            fresh = (*self.job.seed, self.max_episodes + 1)
            scores = evaluate(self.job.hierarchy, self.job.task, episodes, fresh, cap, self.gamma)
            returns.append(scores.discounted.mean(0).tolist())
            steps += scores.steps
        kept = sorted(undominated(returns), key=lambda index: returns[index])
        front = np.array([returns[index] for index in kept])
        reference = self.reference or (front.min(0) - 0.1 * np.where(np.ptp(front, 0), np.ptp(front, 0), 1)).tolist()
        return super().finish() | {
            "front": front.tolist(),
            "points": [self.space.overrides(arrangements[index]) for index in kept],
            "hypervolume": float(moocore.hypervolume(front, ref=reference, maximise=True)),
            "reference": reference,
            "front_scoring_steps": steps,
        }


def undominated(returns: list[Any]) -> list[int]:
    """The indices of the return vectors that no other beats. Of equal ones, the first."""
    import moocore

    if not returns:
        return []
    points = np.array(returns)
    points = (points / np.maximum(abs(points).max(0), 1e-30)).round(DIGITS)
    firsts = np.sort(np.unique(points, axis=0, return_index=True)[1])
    return firsts[moocore.is_nondominated(points[firsts], maximise=True)].tolist()
