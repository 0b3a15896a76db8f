"""Searches for a layer's fixed thresholds, weights and λ, by playing episodes with modules that stay as they are."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.evaluate import MAX_ENVS, evaluate
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.objectives.preference import as_weights
from hmodrl.settings import Count
from hmodrl.tradeoffs.arrangements import Arrangement, Arrangements

Arbiters = list[Literal["abam", "sum", "priority", "decision_values"]] | None
RANDOM_SHARE = 0.5  # of new candidates; the others lie near a leader


@dataclass
class Candidate:
    arrangement: Arrangement
    episodes: int = 0
    score: float = 0.0  # the mean return, weighted by the preference
    discounted: Any = 0.0  # the mean discounted return, [components]


class SearchTrainer(Trainer):
    """Random search, with a race against luck: a leader's episodes double until it has `max_episodes` or falls back.

    Candidates that have played equally often have met the same episodes.
    """

    needs_members = keeps_best = reads_settings = False
    chooses = True
    gamma = 1.0

    def __init__(
        self, job: Job, arbiters: Arbiters = None, episodes: Count = 4, max_episodes: Count = 32,
        max_steps: Count = 10_000,
    ) -> None:  # fmt: skip
        if job.own_task:
            raise UserError("a search plays the whole hierarchy, so it takes no own_task.")
        self.job, self.episodes, self.max_episodes = job, episodes, max(episodes, max_episodes)
        self.max_steps = min(max_steps, job.task.time_limit or max_steps)
        self.weights = as_weights(job.preference, job.task.spaces)
        self.rng = np.random.default_rng(job.seed)
        layers = job.hierarchy.layers
        steered = next((upper.spaces.outputs for upper, lower in pairwise(layers) if lower is job.layer), ())
        self.space = Arrangements(job.layer, steered, arbiters, self.rng)
        self.waiting = self.space.first()
        self.start = self.waiting[0]
        self.played: list[Candidate] = []
        self.steps = self.updates = 0
        self.done = False

    def leaders(self, among: list[Candidate]) -> list[Candidate]:
        return [max(among, key=lambda candidate: candidate.score)] if among else []

    def step(self) -> None:
        leaders = self.leaders(self.played)
        unsure = [leader for leader in leaders if leader.episodes < self.max_episodes]
        if unsure and not self.waiting:
            candidate = min(unsure, key=lambda leader: leader.episodes)
            self._play(candidate, min(candidate.episodes, self.max_episodes - candidate.episodes))
            return
        if self.waiting:
            arrangement = self.waiting.pop(0)
        elif self.rng.random() < RANDOM_SHARE:
            arrangement = self.space.random()
        else:
            arrangement = self.space.near(leaders[self.rng.integers(len(leaders))].arrangement)
        self._play(candidate := Candidate(arrangement), self.episodes)
        if candidate.episodes:
            self.played.append(candidate)

    def _play(self, candidate: Candidate, episodes: int) -> None:
        """Episodes that the budget cuts short end the search, and count for nothing but their steps."""
        envs = min(episodes, MAX_ENVS)  # all of them step until the last episode is over
        cap = min(self.max_steps, (self.job.steps - self.steps) // (envs * math.ceil(episodes / envs)))
        self.done = cap <= 0
        if self.done:
            return
        self.space.apply(candidate.arrangement)
        task, seed = replace(self.job.task, time_limit=None), (*self.job.seed, candidate.episodes + 1)
        scores = evaluate(self.job.hierarchy, task, episodes, seed, cap, self.gamma)
        self.steps += scores.steps
        self.done = cap < self.max_steps and scores.capped > 0
        if not self.done:
            candidate.episodes += episodes
            share = episodes / candidate.episodes
            candidate.score += share * (float((scores.returns @ self.weights).mean()) - candidate.score)
            candidate.discounted = candidate.discounted + share * (scores.discounted.mean(0) - candidate.discounted)

    def proven(self) -> list[Candidate]:
        """The candidates that have played the most."""
        most = max((candidate.episodes for candidate in self.played), default=0)
        return [candidate for candidate in self.played if candidate.episodes == most]

    def best(self) -> Candidate:
        return max(self.proven(), key=lambda candidate: candidate.score, default=Candidate(self.start))

    def publish(self) -> None:
        self.space.apply(self.best().arrangement)

    def metrics(self) -> dict[str, float]:
        name = self.job.layer.name
        return {f"search/{name}/candidates": len(self.played), f"search/{name}/best_return": self.best().score}

    def get_state(self) -> dict[str, Any]:
        played = [vars(candidate) for candidate in self.played]
        return {"steps": self.steps, "rng": self.rng.bit_generator.state, "waiting": self.waiting, "played": played}

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self.rng.bit_generator.state, self.waiting = state["steps"], state["rng"], state["waiting"]
        self.played = [Candidate(**candidate) for candidate in state["played"]]

    def finish(self) -> dict[str, Any]:
        self.publish()
        return {"chosen": self.space.overrides(self.best().arrangement), "candidates": len(self.played)}

    def close(self) -> None:
        pass
