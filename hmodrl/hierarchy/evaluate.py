"""Scores a hierarchy on whole episodes."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.vector.batch import Envs
from hmodrl.vector.make import Task

MAX_ENVS = 50


@dataclass(frozen=True)
class Scores:
    returns: np.ndarray  # [episodes, components]
    discounted: np.ndarray  # [episodes, components]; an episode's first reward is undiscounted
    lengths: np.ndarray  # [episodes]
    capped: int  # episodes stopped by the cap
    steps: int  # all the environment steps that scoring took

    @property
    def mean(self) -> float:
        return float(self.returns.sum(1).mean())

    def summary(self, vector: bool) -> dict[str, Any]:
        found = {
            "episodes": len(self.returns),
            "return_mean": self.mean,
            "return_std": float(self.returns.sum(1).std()),
            "discounted_return_mean": float(self.discounted.sum(1).mean()),
            "length_mean": float(self.lengths.mean()),
            "capped_episodes": self.capped,
        }
        return found | ({"vector_return_mean": self.returns.mean(0).tolist()} if vector else {})


@contextmanager
def own_randomness(seed: Sequence[int]) -> Iterator[None]:
    """Seed the global generators, from which some environments draw, and put them back afterwards."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(number := int(np.random.SeedSequence(seed).generate_state(1)[0]))
    random.seed(number)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def evaluate(
    hierarchy: Hierarchy,
    task: Task,
    episodes: int,
    seed: Sequence[int],
    cap: int = 10_000,
    gamma: float = 1.0,
    watch: Callable[[Step], None] | None = None,
) -> Scores:
    """Each environment plays a fixed number of episodes, so that short ones are not favoured.

    An episode stops at the task's own time limit or, if it has none, after `cap` steps. `watch` is shown each step.
    """
    count = min(episodes, MAX_ENVS)
    owed = np.bincount(np.arange(episodes) % count)
    discounted, lengths = np.zeros((count, max(task.spaces.rewards, 1))), np.zeros(count, int)
    played, capped, steps = [], 0, 0
    with own_randomness(seed), Envs(task, count, seed, None if task.time_limit else cap) as envs:
        for step in Rollout(hierarchy, envs):
            if watch:
                watch(step)
            discounted += (gamma**lengths)[:, None] * step.transition.reward
            lengths += 1
            steps += count
            for env, returns in step.episodes:
                if owed[env]:
                    owed[env] -= 1
                    played.append((returns, discounted[env].copy(), lengths[env]))
                    capped += "capped" in step.transition.infos[env]
                discounted[env], lengths[env] = 0, 0
            if len(played) == episodes:
                break
    returns, discounted, lengths = map(np.array, zip(*played, strict=True))
    return Scores(returns, discounted, lengths, capped, steps)
