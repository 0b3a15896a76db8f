"""One replay buffer for all the modules that learn together. An observation is stored once.

A row is one decision: what was seen, what was chosen, and all that followed until the next decision. Rows are linked
within an episode. An episode's final observation is a row with no link on.

    obs.<part>, state<stack>.<key>   what the networks read
    actions    [branches]: columns of the action values
    links      NEXT and PREVIOUS rows, the WINNER in control, and the EVENTS that happened, one bit each
    rewards    [components]: the environment's own, undiscounted
    outcomes   [4, modules]: what each objective made of it
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hmodrl.errors import UserError
from hmodrl.jit import in_place, inlined
from hmodrl.machine import require_memory
from hmodrl.storage import fill

NEXT, PREVIOUS, WINNER, EVENTS = range(4)  # of `links`; an episode's first row is its own PREVIOUS
REWARD, DISCOUNT, GREEDY, REACHED = range(4)  # of `outcomes`
NONE = -1
TERMINATED = 1  # the first bit of EVENTS

Layout = dict[str, tuple[tuple[int, ...], Any]]  # name → the shape and type of one row


class Discounting(NamedTuple):
    """How one module's rewards add up."""

    gamma: float
    ends_with_episode: bool
    dying: float  # the reward for a termination before the objective is reached


def row_bytes(layout: Layout) -> int:
    return sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())


class Replay:
    def __init__(
        self, size: int, envs: int, frames: Layout, branches: tuple[int, ...], components: int,
        discounting: list[Discounting], per_decision: bool,
    ) -> None:  # fmt: skip
        """`branches` holds the number of actions in each."""
        layout = frames | {
            "actions": ((len(branches),), np.int64),
            "links": ((4,), np.int64),
            "rewards": ((components,), np.float32),
            "outcomes": ((4, len(discounting)), np.float32),
        }
        require_memory(size * row_bytes(layout), f"A replay of {size:,} steps", "Lower trainer.replay_size.")
        self.arrays = {name: np.zeros((size, *shape), dtype) for name, (shape, dtype) in layout.items()}
        self.actions, self.links, self.rewards, self.outcomes = (self.arrays[name] for name in list(layout)[-4:])
        self.size, self.written, self.per_decision = size, 0, per_decision
        self.current = np.full(envs, NONE)  # each environment's latest row
        self._discounting, self._starts = np.array(discounting, float), np.cumsum([0, *branches])

    def __len__(self) -> int:
        return min(self.written, self.size)

    def observations(self, rows: np.ndarray | slice) -> dict[str, np.ndarray]:
        return {key[4:]: array[rows] for key, array in self.arrays.items() if key.startswith("obs.")}

    def decide(
        self, envs: np.ndarray, frame: dict[str, np.ndarray], first: np.ndarray, action: np.ndarray,
        winner: np.ndarray, values: np.ndarray, columns: np.ndarray, learned: bool,
    ) -> None:  # fmt: skip
        """Open a row for each environment listed in `envs`. The other arguments hold every environment.

        `values[:, columns]` are those of the modules that learn, and show whether each would have taken `action`.
        Until they have `learned` anything, none counts as having done so.
        """
        _decide(
            self.links, self.actions, self.rewards, self.outcomes, self.current, self._store(frame, envs), envs, first,
            action.reshape(len(first), -1), winner, values, columns, learned, self._starts, self._discounting,
            self.per_decision,
        )  # fmt: skip

    def credit(self, reward: np.ndarray, terminated: np.ndarray, paid: np.ndarray, reached: np.ndarray) -> int:
        """Add a step to each environment's open row. `paid` and `reached` are the objectives', `[modules, envs]`.

        Gives a module whose reward is NaN or infinite, or NONE.
        """
        return _credit(
            self.links, self.rewards, self.outcomes, self.current, reward, terminated, paid, reached,
            self._discounting, self.per_decision,
        )  # fmt: skip

    def end(self, envs: np.ndarray, frame: dict[str, np.ndarray]) -> None:
        """Store the final observations of the environments listed in `envs`."""
        _end(self.links, self.rewards, self.outcomes, self.current, self._store(frame, envs), envs)

    def _store(self, frame: dict[str, np.ndarray], envs: np.ndarray) -> int:
        start, count = self.written % self.size, len(envs)
        rows = slice(start, start + count) if start + count <= self.size else (start + np.arange(count)) % self.size
        for name, values in frame.items():
            self.arrays[name][rows] = values if count == len(values) else values[envs]
        self.written += count
        return start

    def get_state(self) -> dict[str, Any]:
        return {"written": self.written, "current": self.current, "arrays": self._used()}

    def set_state(self, state: dict[str, Any]) -> None:
        self.written = state["written"]
        current = state["current"] if len(state["current"]) == len(self.current) else self.current
        fill(self._used() | {"current": self.current}, state["arrays"] | {"current": current}, "The replay")
        rows, actions = self.links[: len(self), :WINNER], self.actions[: len(self)]
        limits = [(self.current, NONE, self.size), (rows, NONE, self.size), (actions, 0, self._starts[-1])]
        if not all(((low <= array) & (array < high)).all() for array, low, high in limits):
            raise UserError("The saved replay is damaged.")

    def _used(self) -> dict[str, np.ndarray]:
        return {name: array[: len(self)] for name, array in self.arrays.items()}


@inlined
def _open(links: np.ndarray, rewards: np.ndarray, outcomes: np.ndarray, row: int, last: int) -> None:
    links[row, NEXT], links[row, PREVIOUS] = NONE, row if last == NONE else last
    links[row, WINNER], links[row, EVENTS] = NONE, 0
    rewards[row].fill(0)
    outcomes[row].fill(0)
    if last != NONE:
        links[last, NEXT] = row


@in_place
def _decide(
    links: np.ndarray, actions: np.ndarray, rewards: np.ndarray, outcomes: np.ndarray, current: np.ndarray, start: int,
    envs: np.ndarray, first: np.ndarray, action: np.ndarray, winner: np.ndarray, values: np.ndarray,
    columns: np.ndarray, learned: bool, starts: np.ndarray, discounting: np.ndarray, per_decision: bool,
) -> None:  # fmt: skip
    for offset, env in enumerate(envs):
        row = (start + offset) % len(links)
        _open(links, rewards, outcomes, row, NONE if first[env] else current[env])
        current[env], links[row, WINNER] = row, winner[env]
        for m in range(len(columns)):
            outcomes[row, DISCOUNT, m], outcomes[row, GREEDY, m] = discounting[m, 0] if per_decision else 1, learned
        for branch in range(len(starts) - 1):
            actions[row, branch] = taken = starts[branch] + action[env, branch]
            for m, column in enumerate(columns):
                for other in range(starts[branch], starts[branch + 1]):
                    if values[env, column, taken] < values[env, column, other]:
                        outcomes[row, GREEDY, m] = 0


@in_place
def _credit(
    links: np.ndarray, rewards: np.ndarray, outcomes: np.ndarray, current: np.ndarray, reward: np.ndarray,
    terminated: np.ndarray, paid: np.ndarray, reached: np.ndarray, discounting: np.ndarray, per_decision: bool,
) -> int:  # fmt: skip
    for env, row in enumerate(current):
        if row == NONE:
            continue
        for component in range(rewards.shape[1]):
            rewards[row, component] += reward[env, component]
        links[row, EVENTS] |= TERMINATED * terminated[env]
        for m, (gamma, ends_with_episode, dying) in enumerate(discounting):
            outcome = outcomes[row, :, m]
            if not math.isfinite(paid[m, env]):
                return m
            if outcome[REACHED]:
                continue
            dies = terminated[env] and ends_with_episode and not reached[m, env]
            outcome[REWARD] += (paid[m, env] + (dying if dies else 0)) * (1 if per_decision else outcome[DISCOUNT])
            outcome[DISCOUNT] *= 0 if dies or reached[m, env] else 1 if per_decision else gamma
            outcome[REACHED] = reached[m, env]
    return NONE


@in_place
def _end(
    links: np.ndarray, rewards: np.ndarray, outcomes: np.ndarray, current: np.ndarray, start: int, envs: np.ndarray
) -> None:
    for offset, env in enumerate(envs):
        _open(links, rewards, outcomes, (start + offset) % len(links), current[env])
        current[env] = NONE
