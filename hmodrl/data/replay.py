"""One replay for all the modules of a layer. An observation is stored once.

A row is one decision of the layer: what it saw, what it chose, and what each objective made of all that followed
until its next decision. Rows are linked within an episode. An episode's final observation is a row with no link on.
"""

import math
from typing import Any

import numba
import numpy as np
import psutil

from hmodrl.errors import UserError
from hmodrl.hierarchy.layer import Member, Trace
from hmodrl.objectives import Transition
from hmodrl.storage import fill

ACTION, NEXT, PREVIOUS, WINNER = range(4)  # of `links`; an episode's first row is its own PREVIOUS
REWARD, DISCOUNT, GREEDY, REACHED = range(4)  # of `outcomes`
NONE = -1

Layout = dict[str, tuple[tuple[int, ...], Any]]  # name → the shape and type of one row


def row_bytes(layout: Layout) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())


class Replay:
    def __init__(
        self, size: int, envs: int, frames: Layout, members: list[Member], columns: list[int], per_decision: bool
    ) -> None:
        """`columns` gives the place of each of `members` in its layer."""
        layout = frames | {"links": ((4,), np.int64), "outcomes": ((4, len(members)), np.float32)}
        needed = size * row_bytes(layout)
        if needed > (free := psutil.virtual_memory().available):
            raise UserError(
                f"A replay of {size:,} steps needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free. "
                "Lower trainer.replay_size."
            )
        self.arrays = {name: np.zeros((size, *shape), dtype) for name, (shape, dtype) in layout.items()}
        self.links, self.outcomes = self.arrays["links"], self.arrays["outcomes"]
        self.size, self.written = size, 0
        self.members, self.columns, self.per_decision = members, np.array(columns), per_decision
        self.current = np.full(envs, NONE)  # each environment's latest row
        self._everyone = np.arange(envs)
        self._rewards, self._reached = np.zeros((len(members), envs)), np.zeros((len(members), envs), bool)
        self._terms = np.array([_terms(member) for member in members])

    def __len__(self) -> int:
        return min(self.written, self.size)

    def add(self, frame: dict[str, np.ndarray], trace: Trace, transition: Transition) -> None:
        """Record one step of each environment. `frame` is what the modules read, `[envs, …]` by name."""
        envs = self._everyone if trace.decided is None else trace.decided.nonzero()[0]
        start = self._store(frame, envs)
        for index, member in enumerate(self.members):
            try:
                self._rewards[index], self._reached[index] = member.objective(transition)
            except (ValueError, TypeError, KeyError, IndexError) as error:
                raise UserError(
                    f"The objective of {member.name} failed with {error!r}. It must give a pair of arrays, the "
                    "reward and whether it is reached, with one value for each environment."
                ) from error
        _open(self.links, self.current, start, envs)
        bad = _record(
            self.links, self.outcomes, self.current, envs, trace.output, trace.winner, trace.values, self.columns,
            self._rewards, self._reached, transition.terminated, self._terms, self.per_decision,
        )  # fmt: skip
        if bad != NONE:
            raise UserError(f"The objective of {self.members[bad].name} gave NaN or infinity as a reward.")

    def end(self, frame: dict[str, np.ndarray], ended: np.ndarray) -> None:
        """Record the final observations of the environments listed in `ended`."""
        _open(self.links, self.current, self._store(frame, ended), ended)
        self.current[ended] = NONE

    def winner_reached(self) -> np.ndarray:
        """Whether the module in control reached its objective at the step just added, `[envs]`."""
        return (self._reached & (self.columns[:, None] == self.links[self.current, WINNER])).any(0)

    def _store(self, frame: dict[str, np.ndarray], envs: np.ndarray) -> int:
        start, count = self.written % self.size, len(envs)
        rows = slice(start, start + count) if start + count <= self.size else (start + np.arange(count)) % self.size
        for name, values in frame.items():
            self.arrays[name][rows] = values if count == len(values) else values[envs]
        self.written += count
        return start

    def success(self, latest: int = 2000) -> np.ndarray:
        """For each module, the share of its latest turns in control that ended with its objective reached or paid.

        It is NaN for a module that has finished no turn.
        """
        rows = np.arange(max(self.written - latest, self.written - len(self)), self.written) % self.size
        rows = rows[self.links[rows, NEXT] != NONE]
        following, outcomes = self.links[rows, NEXT], self.outcomes[rows]
        goes_on = (self.links[following, WINNER] == self.links[rows, WINNER])[:, None]
        ends = (self.links[rows, WINNER, None] == self.columns) & (~goes_on | (outcomes[:, REACHED] > 0))
        won = ends & ((outcomes[:, REACHED] > 0) | (outcomes[:, REWARD] > 0))
        return won.sum(0) / np.where(ends.any(0), ends.sum(0), np.nan)

    def get_state(self) -> dict[str, Any]:
        return {"written": self.written, "current": self.current, "arrays": self._used()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.written = state["written"]
        fill(self._used() | {"current": self.current}, state["arrays"] | {"current": state["current"]}, "The replay")
        if not ((self.current >= NONE) & (self.current < self.size)).all():
            raise UserError("The saved replay is damaged.")

    def _used(self) -> dict[str, np.ndarray]:
        return {name: array[: len(self)] for name, array in self.arrays.items()}


def _terms(member: Member) -> tuple[float, float, float]:
    """γ, whether the environment's termination ends the objective, and what that is worth if it is not reached."""
    gamma = member.settings.gamma or 0.0
    steps_to_come = gamma / (1 - min(gamma, 0.999))
    return (gamma, member.settings.ends_with_episode, getattr(member.objective, "step_reward", 0.0) * steps_to_come)


@numba.njit(cache=True)
def _open(links: np.ndarray, current: np.ndarray, start: int, envs: np.ndarray) -> None:
    """Give each of `envs` a new row, linked to its last one."""
    for offset, env in enumerate(envs):
        row, last = (start + offset) % len(links), current[env]
        links[row] = NONE
        links[row, ACTION], links[row, PREVIOUS] = 0, row if last == NONE else last
        if last != NONE:
            links[last, NEXT] = row
        current[env] = row


@numba.njit(cache=True)
def _record(
    links: np.ndarray, outcomes: np.ndarray, current: np.ndarray, deciding: np.ndarray, output: np.ndarray,
    winner: np.ndarray, values: np.ndarray, columns: np.ndarray, rewards: np.ndarray, reached: np.ndarray,
    terminated: np.ndarray, terms: np.ndarray, per_decision: bool,
) -> int:  # fmt: skip
    """Note the decisions, and credit the step to each environment's row. Gives a module with a bad reward, if any."""
    for env in deciding:
        row = current[env]
        links[row, ACTION], links[row, WINNER] = output[env], winner[env]
        for m, column in enumerate(columns):
            outcome = outcomes[row, :, m]
            outcome[REWARD], outcome[REACHED] = 0, 0
            outcome[DISCOUNT] = terms[m, 0] if per_decision else 1
            outcome[GREEDY] = values[env, column, output[env]] >= values[env, column].max()
    for env, row in enumerate(current):
        for m, (gamma, ends_with_episode, lost) in enumerate(terms):
            outcome, reward = outcomes[row, :, m], rewards[m, env]
            if not math.isfinite(reward):
                return m
            if outcome[REACHED]:
                continue
            dies = terminated[env] and ends_with_episode and not reached[m, env]
            outcome[REWARD] += (reward + (lost if dies else 0)) * (1 if per_decision else outcome[DISCOUNT])
            outcome[DISCOUNT] *= 0 if dies or reached[m, env] else 1 if per_decision else gamma
            outcome[REACHED] = reached[m, env]
    return NONE
