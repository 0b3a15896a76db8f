"""Frugal learning: remember every move, seek out the untried ones, and replay them for every landmark."""

from collections import deque

import numpy as np

from hmodrl.errors import UserError
from hmodrl.rgoal import kernels
from hmodrl.rgoal.table import NO_ROUTE, Table, check_fits
from hmodrl.storage import fill

LEAST_COST = 1e-3  # with no discount, a free move would let a loop tie with a shortest path
MAX_SWEEPS, EXPLORING_SWEEPS = 10_000, 20
OFTEN = 2**40
DEAD_END = 10  # a state that has ended this many episodes, and was never left, is not sought out again


class Memory:
    """What each move did: `successors`, `counts` and mean `rewards`, all `[states, moves, outcomes]`.

    Outcome 0 is staying in place. More outcomes are added as a move turns out to have them.
    """

    def __init__(self, states: int, moves: int) -> None:
        check_fits(states, moves, 2 * 3)
        self.successors = np.broadcast_to(np.arange(states)[:, None, None], (states, moves, 2)).copy()
        self.counts = np.zeros((states, moves, 2), np.int64)
        self.rewards = np.zeros((states, moves, 2))
        self.endings = np.zeros(states, np.int64)  # episodes that ended in each state
        self.certain = True  # no move has had two outcomes
        self.quota = 1  # how often exploration wants each move tried

    def add(self, s: int, a: int, reward: float, s2: int, terminated: bool) -> None:
        slots = np.flatnonzero(self.successors[s, a] == s2)
        if not len(slots):
            if self.counts[s, a, -1]:
                pad = ((0, 0), (0, 0), (0, 1))
                self.counts, self.rewards = np.pad(self.counts, pad), np.pad(self.rewards, pad)
                self.successors = np.concatenate([self.successors, self.successors[..., :1]], 2)
            slots = 1 + np.flatnonzero(self.counts[s, a, 1:] == 0)
        at = s, a, slots[0]
        self.successors[at] = s2
        self.counts[at] += 1
        self.rewards[at] += (min(reward, -LEAST_COST) - self.rewards[at]) / self.counts[at]
        self.certain &= bool(self.counts[at] == self.counts[s, a].sum())
        self.endings[s2] += terminated

    def forbid(self, s: int, moves: np.ndarray) -> None:
        """Note masked moves as often tried and never worth it."""
        self.counts[s, moves, 0], self.rewards[s, moves, 0] = OFTEN, NO_ROUTE

    def tried(self) -> float:
        """The share of moves tried, in the states that have been acted in."""
        tried = self.counts.sum(2) > 0
        return float(tried.sum() / max(tried.any(1).sum() * tried.shape[1], 1))

    def towards_untried(self, s: int, rng: np.random.Generator) -> int | None:
        """A move at s that is short of its quota, else the first step to the nearest state that has one."""
        tries = self.counts[s].sum(1)
        if tries.min() < self.quota:
            return int(rng.choice(np.flatnonzero(tries == tries.min())))
        first: dict[int, int] = {s: -1}
        queue = deque([s])
        while queue:
            here = queue.popleft()
            if self.counts[here].sum(1).min() < self.quota:
                return first[here] if self.certain else self._safest(s, here)
            for a, outcome in zip(*np.nonzero(self.counts[here]), strict=True):
                there = int(self.successors[here, a, outcome])
                if there not in first and (self.endings[there] < DEAD_END or self.counts[there].any()):
                    first[there] = int(a) if here == s else first[here]
                    queue.append(there)
        return None

    def _safest(self, s: int, target: int) -> int:
        """Where moves have several outcomes, the shortest way may be a risky one."""
        states, moves, _ = self.counts.shape
        table = Table(np.zeros((states, 1, moves)), np.array([target]), moves)
        self.teach(table, EXPLORING_SWEEPS)
        return int(np.where(self.counts[s, :, 0] < OFTEN, table.M[s, 0], -np.inf).argmax())

    def explore(self, s: int, rng: np.random.Generator) -> int:
        """The same, but go round again when every move within reach has met its quota."""
        while (move := self.towards_untried(s, rng)) is None:
            self.quota += 1
        return move

    def teach(self, table: Table, sweeps: int = MAX_SWEEPS) -> None:
        """Set every landmark's move values to the best that the remembered moves allow."""
        moves = table.M[..., : table.moves]
        moves[np.isfinite(moves)] = NO_ROUTE
        moves[table.landmarks, np.arange(len(table.landmarks))] = 0
        kernels.sweep(table, self.successors, self.counts, self.rewards, sweeps)

    def neighbours(self) -> list[np.ndarray]:
        """For each state, the other states that one move has led to or come from."""
        s, a, outcome = np.nonzero(self.counts[..., 1:])
        s2 = self.successors[s, a, outcome + 1]
        edges = np.unique(np.stack([np.r_[s, s2], np.r_[s2, s]], 1), axis=0)
        return np.split(edges[:, 1], np.searchsorted(edges[:, 0], np.arange(1, len(self.endings))))

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.array(value) for name, value in vars(self).items()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        states, moves, _ = self.counts.shape
        shape = (states, moves, state["counts"].shape[-1])
        self.successors, self.counts, self.rewards = (np.zeros(shape, kind) for kind in (np.int64, np.int64, float))
        arrays = {name: getattr(self, name) for name in ("successors", "counts", "rewards", "endings")}
        fill(arrays, {name: state[name] for name in arrays}, "The saved memory")
        if self.successors.min() < 0 or self.successors.max() >= states:
            raise UserError("The saved memory is damaged.")
        self.quota, self.certain = int(state["quota"]), bool(state["certain"])
