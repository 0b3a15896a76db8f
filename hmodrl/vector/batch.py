"""A batch of environments, stepped together. Every step is a real transition of each one."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import psutil

from hmodrl.arrays import Observation
from hmodrl.errors import UserError
from hmodrl.objectives import Transition
from hmodrl.spaces import Part
from hmodrl.vector.make import Task
from hmodrl.vector.subenv import Lanes
from hmodrl.vector.workers import Workers

SLOW_STEP_SECONDS = 2e-3


def checked(name: str, part: Part, values: Any) -> np.ndarray:
    """One part of a batch of observations as an array, if it is what its space promised."""
    try:
        array: np.ndarray = np.array(values, part.dtype)
    except (ValueError, TypeError, OverflowError):
        raise UserError(f"The observation's {name} should be {part}, and is {values!r:.80}.") from None
    if array.shape[1:] != part.shape:
        raise UserError(f"The observation's {name} should be {part}, and has the shape {list(array.shape[1:])}.")
    if part.kind == "numbers" and not np.isfinite(array).all():
        raise UserError(f"The observation's {name} holds NaN or infinity.")
    if part.classes:
        low, high = (array.min(), array.max()) if part.shape else (min(values), max(values))
        if low < part.start or high >= part.start + part.classes:
            raise UserError(f"The observation's {name} should be {part}, and holds values from {low} to {high}.")
    return array


class Envs:
    """`obs` is what to act on next. `first` marks the episodes that start with it, and `restarted` lists them."""

    def __init__(
        self, task: Task, count: int, seed: Sequence[int], cap: int | None = None, render: bool = False
    ) -> None:
        self.spaces, self.count = task.spaces, count
        seeds = (np.random.SeedSequence(seed).generate_state(count) // 2).tolist()
        workers = task.config.workers
        if workers is None:
            workers = (psutil.cpu_count() or 1) if count > 1 and task.step_seconds > SLOW_STEP_SECONDS else 0
        self.lanes = (
            Workers(min(workers, count), task, seeds, cap, render) if workers else Lanes(task, seeds, cap, render)
        )
        self._nobody = np.zeros(count, bool)
        self._parts = list(enumerate(self.spaces.parts.items()))
        self._reward_shape = (count, max(self.spaces.rewards, 1))
        try:
            self.obs = self._gather(self.lanes.call("reset"))
        except BaseException:
            self.close()
            raise
        self.first, self.restarted = ~self._nobody, list(range(count))

    def __len__(self) -> int:
        return self.count

    def step(self, action: np.ndarray) -> Transition:
        parts, rewards, terminated, infos, restarts = zip(*self.lanes.call("step", action.tolist()), strict=False)
        obs, next_obs = self.obs, self._gather(parts)
        reward = np.array(rewards, float).reshape(self._reward_shape)
        if not math.isfinite(reward.sum() if self.spaces.rewards else sum(rewards)):
            raise UserError("The environment gave NaN or infinity as a reward.")
        self.obs, self.first, self.restarted = next_obs, self._nobody, []
        if not any(restarts):
            return Transition(obs, action, next_obs, reward, self._nobody, self._nobody, infos)
        self.obs = self._gather([new or old for new, old in zip(restarts, parts, strict=True)])
        self.first = np.array([restart is not None for restart in restarts])
        self.restarted = self.first.nonzero()[0].tolist()
        return Transition(obs, action, next_obs, reward, np.array(terminated), self.first, infos)

    def _gather(self, lanes: Sequence[list[Any]]) -> Observation:
        return {name: checked(name, part, [lane[i] for lane in lanes]) for i, (name, part) in self._parts}

    def render(self) -> list[Any]:
        """An RGB picture of each environment, or None for one that draws none."""
        return self.lanes.call("render")

    def get_state(self) -> dict[str, Any]:
        return {"lanes": self.lanes.call("get_state"), "obs": self.obs, "first": self.first}

    def set_state(self, state: dict[str, Any]) -> None:
        self.obs = self._gather(self.lanes.call("set_state", state["lanes"]))
        self.first, self.restarted = state["first"], []
        if not all(np.array_equal(self.obs[name], part) for name, part in state["obs"].items()):
            logging.getLogger(__name__).warning(
                "The environment does not repeat itself from its seed, so its episodes start afresh."
            )
            self.obs = self._gather(self.lanes.call("reset"))
            self.first, self.restarted = ~self._nobody, list(range(self.count))

    def close(self) -> None:
        self.lanes.close()

    def __enter__(self) -> "Envs":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
