"""Experience that has already been collected, in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hmodrl.arrays import Observation
from hmodrl.errors import UserError
from hmodrl.objectives import Transition
from hmodrl.spaces import MASK, Spaces
from hmodrl.vector.checks import checked

STREAMS = 256  # episodes that are played back side by side


@dataclass(frozen=True)
class Dataset:
    """Episodes end to end. A row is a step, and each episode has one more row, for its final observation."""

    name: str
    spaces: Spaces
    obs: Observation  # [rows, …]
    action: np.ndarray  # [rows], or [rows, dimensions], counted from 0
    reward: np.ndarray  # [rows, components]
    terminated: np.ndarray  # [rows]
    infos: dict[str, np.ma.MaskedArray]  # [rows], masked where the step's `info` lacked the key
    lengths: np.ndarray  # [episodes], in steps
    begun: np.ndarray  # [episodes]: false for one whose start is missing

    def __post_init__(self) -> None:
        rows, dimensions = int(self.lengths.sum()) + len(self.lengths), self.spaces.dimensions
        sizes = np.array(dimensions.sizes if dimensions else self.spaces.actions)
        shapes = [(self.action, sizes.shape), (self.reward, (max(self.spaces.rewards, 1),)), (self.terminated, ())]
        shapes += [(self.obs[name], part.shape) for name, part in self.spaces.parts.items()]
        if not len(self.lengths) or self.lengths.min() < 1:
            raise UserError("it has no steps")
        if any(array.shape != (rows, *shape) for array, shape in shapes):
            raise UserError("its observations, actions and rewards do not have the shapes that it declares")
        if self.action.dtype.kind != "i" or ((self.action < 0) | (self.action >= sizes)).any():
            raise UserError("it has actions outside its action space")
        if not np.isfinite(self.reward).all():
            raise UserError("it has NaN or infinity as a reward")

    def __len__(self) -> int:
        return len(self.reward)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each episode's first row."""
        return np.cumsum(self.lengths + 1) - self.lengths - 1

    @cached_property
    def times(self) -> np.ndarray:
        """`[rows]`: the steps taken in the episode so far."""
        return np.arange(len(self)) - np.repeat(self.starts, self.lengths + 1)

    @cached_property
    def acted(self) -> np.ndarray:
        """`[rows]`: false for a final observation."""
        return self.times < np.repeat(self.lengths, self.lengths + 1)

    @cached_property
    def choices(self) -> np.ndarray:
        """The actions as a hierarchy gives them: `[rows]`, or `[rows, branches]`."""
        dimensions = self.spaces.dimensions
        return (
            np.ravel_multi_index(self.action.T, dimensions.sizes) if dimensions and dimensions.is_joint else self.action
        )

    def episodes(self, chosen: np.ndarray) -> "Dataset":
        rows = self.rows_of(chosen)
        return replace(
            self, obs={name: x[rows] for name, x in self.obs.items()}, action=self.action[rows],
            reward=self.reward[rows], terminated=self.terminated[rows],
            infos={key: x[rows] for key, x in self.infos.items()}, lengths=self.lengths[chosen],
            begun=self.begun[chosen],
        )  # fmt: skip

    def rows_of(self, episodes: np.ndarray) -> np.ndarray:
        counts = self.lengths[episodes] + 1
        return np.arange(counts.sum()) + np.repeat(self.starts[episodes] - (np.cumsum(counts) - counts), counts)

    def sample(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Random episodes that have at most so many rows in all, or else one."""
        order = (
            rng.permutation(len(self.lengths))
            if len(self.lengths) <= rows
            else rng.choice(len(self.lengths), rows, False)
        )
        return order[: max(np.searchsorted(np.cumsum(self.lengths[order] + 1), rows, "right"), 1)]

    def walk(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Goes through `rows` in `STREAMS` streams. Only an episode that is longer than a stream is shared out.

        Gives each stream's row, whether that is a first one, whether it is the stream's last, and whether it is idle.
        """
        even = np.arange(STREAMS + 1) * len(rows) // STREAMS
        back = np.append(self.times[rows], 0)[even]
        cuts = np.maximum.accumulate(np.where(back <= max(even[1], 1000), even - back, even))
        for offset in range(np.diff(cuts).max()):
            at, idle = cuts[:-1] + offset, cuts[:-1] + offset >= cuts[1:]
            now = rows[np.where(idle, 0, at)]
            yield now, (self.times[now] == 0) | (offset == 0), at + 1 == cuts[1:], idle

    def transitions(self) -> Iterator[tuple[np.ndarray, Transition]]:
        """Every step, as if `STREAMS` environments were taking them, and its rows."""
        for rows, first, last, idle in self.walk(np.flatnonzero(self.acted)):
            infos: tuple[dict[str, Any], ...] = tuple({} for _ in rows)
            for key, column in self.infos.items():
                for info, value in zip(infos, column[rows].tolist(), strict=True):
                    if value is not None:
                        info[key] = value
            obs, next_obs = ({name: x[at] for name, x in self.obs.items()} for at in (rows, rows + 1))
            ended, reward = (last | ~self.acted[rows + 1]) & ~idle, self.reward[rows].astype(float)
            terminated = self.terminated[rows] & ~idle
            yield rows, Transition(obs, self.action[rows], next_obs, reward, terminated, ended, infos, first, idle)

    def fitted_to(self, wanted: Spaces) -> "Dataset":
        """With the parts and the reward components of `wanted`, or an error that says what differs."""
        own, parts = self.spaces, {name: part for name, part in wanted.parts.items() if name != MASK}
        alike = all(
            name in own.parts
            and own.parts[name].shape == part.shape
            and (str(own.parts[name]) == str(part) or not (part.classes and own.parts[name].classes))
            for name, part in parts.items()
        )
        if not alike or not wanted.reading([]).fits(own):
            raise UserError(f"The data {self.name} does not fit.\n  It has {own}.\n  The agent has {wanted}.")
        named = own.reward_names and wanted.reward_names
        if not (
            set(wanted.reward_names) <= set(own.reward_names)
            if named
            else max(own.rewards, 1) == max(wanted.rewards, 1)
        ):
            has, needs = (list(x.reward_names) or max(x.rewards, 1) for x in (own, wanted))
            raise UserError(f"The data {self.name} has the reward components {has}, and the agent needs {needs}.")
        try:
            obs = {
                k: self.obs[k] if own.parts[k] == part else checked(k, part, self.obs[k]) for k, part in parts.items()
            }
        except UserError as error:
            raise UserError(f"The data {self.name} does not fit. {error}") from None
        if MASK in wanted.parts:
            obs[MASK] = self.obs[MASK] if MASK in self.obs else np.ones((len(self), wanted.actions), bool)
        reward = self.reward[:, [own.reward_names.index(x) for x in wanted.reward_names]] if named else self.reward
        return replace(self, spaces=wanted, obs=obs, reward=reward)
