"""Scores a hierarchy on whole episodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.spaces import Spaces
from hmodrl.vector.batch import Envs
from hmodrl.vector.generators import own_randomness
from hmodrl.vector.task import Task

MAX_ENVS = 50


@dataclass(frozen=True)
class Scores:
    returns: np.ndarray  # [episodes, components]
    discounted: np.ndarray  # [episodes, components]; an episode's first reward is undiscounted
    lengths: np.ndarray  # [episodes]
    capped: int  # episodes stopped by the cap
    steps: int  # all the environment steps that scoring took
    numbers: np.ndarray  # [episodes]: of n environments, number e plays the episodes e, e + n and so on

    @property
    def mean(self) -> float:
        return float(self.returns.sum(1).mean())

    def summary(self, spaces: Spaces) -> dict[str, Any]:
        found: dict[str, Any] = {
            "episodes": len(self.returns),
            "return_mean": self.mean,
            "return_std": float(self.returns.sum(1).std()),
            "discounted_return_mean": float(self.discounted.sum(1).mean()),
            "length_mean": float(self.lengths.mean()),
            "capped_episodes": self.capped,
        }
        if spaces.rewards:
            found["vector_return_mean"] = self.returns.mean(0).tolist()
        return found | ({"reward_names": list(spaces.reward_names)} if spaces.reward_names else {})


def evaluate(
    hierarchy: Hierarchy,
    task: Task,
    episodes: int,
    seed: Sequence[int],
    cap: int = 10_000,
    gamma: float = 1.0,
    watch: Callable[[Step], None] | None = None,
    budget: float = math.inf,
) -> Scores:
    """Each environment plays a fixed number of episodes, so that short ones are not favoured.

    An episode stops at the task's own time limit or, if it has none, after `cap` steps. `watch` is shown each step.
    If the steps would pass `budget`, it stops there, with fewer episodes than were asked for.
    """
    count = task.copies or (1 if task.sequential else min(episodes, MAX_ENVS))
    owed, components = np.bincount(np.arange(episodes) % count, minlength=count), max(task.spaces.rewards, 1)
    discounted, lengths = np.zeros((count, components)), np.zeros(count, int)
    played: list[tuple[np.ndarray, np.ndarray, int, int]] = []
    numbers = np.arange(count)
    capped, steps, stepping = 0, 0, count
    with own_randomness(seed), Envs(task, count, seed, None if task.time_limit else cap) as envs:
        rollout = Rollout(hierarchy, envs)
        for env in np.flatnonzero(owed == 0).tolist():
            envs.retire(env)
        while len(played) < episodes and steps + stepping <= budget:
            step, steps = next(rollout), steps + stepping
            if watch:
                watch(step)
            discounted += (gamma**lengths)[:, None] * step.transition.reward
            lengths += 1 if step.transition.idle is None else ~step.transition.idle
            for env, returns in step.episodes:
                played.append((returns, discounted[env].copy(), lengths[env], numbers[env]))
                numbers[env] += count
                capped += "capped" in step.transition.infos[env]
                discounted[env], lengths[env], owed[env] = 0, 0, owed[env] - 1
                if not owed[env]:
                    envs.retire(env)
                    stepping -= not task.copies  # a vector environment steps them all
    returns, discounted = (np.reshape([episode[k] for episode in played], (-1, components)) for k in (0, 1))
    lengths, numbers = (np.array([episode[k] for episode in played], int) for k in (2, 3))
    return Scores(returns, discounted, lengths, capped, steps, numbers)
