"""A Gymnasium vector environment as a batch, in any of its autoreset modes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from hmodrl.arrays import Observation, choose
from hmodrl.spaces import MASK
from hmodrl.vector.checks import checked, checked_rewards
from hmodrl.vector.task import Task, read_mask

FINAL = ("final_obs", "final_info")


class Native:
    def __init__(self, task: Task, seed: int, cap: int | None) -> None:
        assert task.shared
        self.env, self.spaces, self.seed, self.cap = task.shared.env, task.spaces, seed, cap
        self.count, declared = self.env.num_envs, self.env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(self.env.unwrapped, "autoreset_mode", declared))

    def reset(self) -> Observation:
        self.seed += self.count
        self._resetting, self._capped = np.zeros(self.count, bool), np.zeros(self.count, bool)
        self._lengths = np.zeros(self.count, int)
        return self._read(*self.env.reset(seed=self.seed))

    def step(self, actions: np.ndarray, retired: np.ndarray | None) -> tuple:
        """The next observation, reward, terminated, ended, infos and idle; then what to act on, and `first`.

        One whose episode met the cap cannot be reset alone. It is idle until all can be.
        """
        raw, reward, terminated, truncated, info = self.env.step(actions)
        idle = self._resetting | self._capped | (False if retired is None else retired)
        over = np.array(terminated | truncated, bool)
        self._lengths = np.where(over | idle, 0, self._lengths + 1)
        capped = self._lengths == self.cap
        next_obs, infos = self._read(raw, info), each_info(info, self.count)
        obs, first = dict(next_obs), over | self._resetting
        if self.mode == AutoresetMode.NEXT_STEP:  # the next step only resets those that are over
            self._resetting = over
        elif over.any() and self.mode == AutoresetMode.SAME_STEP:
            next_obs = self._final(obs, info["final_obs"], finals := each_info(info["final_info"], self.count), over)
            infos = [final if ended else own for final, own, ended in zip(finals, infos, over, strict=True)]
        elif over.any():
            fresh = self._read(*self.env.reset(options={"reset_mask": over.copy()}))
            obs = {name: choose(over, fresh[name], part) for name, part in next_obs.items()}
        for env in capped.nonzero()[0]:
            infos[env]["capped"] = self._capped[env] = True
        if self._capped.any() and (self._capped | (False if retired is None else retired)).all():
            obs, first = self.reset(), np.ones(self.count, bool)
        reward = checked_rewards(reward, max(self.spaces.rewards, 1)) * ~idle[:, None]
        ended = (over | capped) & ~idle
        return next_obs, reward, terminated & ended, ended, tuple(infos), idle if idle.any() else None, obs, first

    def _read(self, obs: Any, info: dict[str, Any]) -> Observation:
        found = {name: checked(name, part, part.read(obs)) for name, part in self.spaces.parts.items() if name != MASK}
        if MASK in self.spaces.parts:
            given, found[MASK] = (
                read_mask(self.env, self.spaces, obs, info),
                np.ones((self.count, self.spaces.actions), bool),
            )
            if given is not None and (rows := np.flatnonzero(info.get(f"_{MASK}", [True] * self.count))).size:
                found[MASK][rows] = self.spaces.masks([given[row] for row in rows])
        return found

    def _final(self, obs: Observation, finals: Any, infos: list[dict], over: np.ndarray) -> Observation:
        found = {name: part.copy() for name, part in obs.items()}
        for env in over.nonzero()[0]:
            for name, part in self.spaces.parts.items():
                if name != MASK:
                    found[name][env] = checked(name, part, [part.read(finals[env])])[0]
                else:
                    mask = part.read(finals[env]) if part.path else infos[env].get(MASK)
                    found[name][env] = True if mask is None else self.spaces.masks([mask])[0]
        return found

    def render(self) -> list[Any]:
        return list(self.env.render()) if self.env.render_mode == "rgb_array" else [None] * self.count

    def get_state(self) -> Any:
        return self.seed

    def set_state(self, state: Any) -> Observation:
        """Its episodes cannot be repeated one by one, so new ones start."""
        self.seed = state
        return self.reset()

    def close(self) -> None:
        """The environment is the user's."""


def each_info(info: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """From arrays by key, with `_key` marking those that count, to a dict for each environment."""
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in info.items():
        if not key.startswith("_") and key not in FINAL:
            values = each_info(values, count) if isinstance(values, dict) else values
            values = values if hasattr(values, "__len__") else [values] * count
            for env in np.flatnonzero(info.get(f"_{key}", [True] * count)):
                infos[env][key] = values[env]
    return infos
