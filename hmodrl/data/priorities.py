"""Prioritised replay (Schaul et al., 2016), on a sum tree."""

import numpy as np

from hmodrl.jit import jit

FLOOR = 1e-3


class Priorities:
    """`tree[1]` is the total, the children of node i are 2i and 2i + 1, and `tree[0]` is the highest priority."""

    def __init__(self, size: int, alpha: float) -> None:
        self.size, self.alpha = size, alpha
        self.tree = np.zeros(2 << (size - 1).bit_length())
        self.tree[0] = 1.0

    def admit(self, start: int, stop: int) -> None:
        """Give the highest priority to the rows written from `start` to `stop`."""
        _assign(self.tree, np.arange(start, stop) % self.size, np.full(stop - start, self.tree[0]))

    def sample(self, draws: np.ndarray, beta: float, rows: np.ndarray, importance: np.ndarray) -> None:
        """Fill `rows`, one from each stratum of the total, and their importance weights."""
        _descend(self.tree, draws, beta, rows, importance)

    def revise(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """`errors` is `[modules, batch]`. A row matters as much as the module that it surprises most."""
        _assign(self.tree, rows, (np.abs(errors).max(0).astype(float) + FLOOR) ** self.alpha)


@jit
def _assign(tree: np.ndarray, rows: np.ndarray, priorities: np.ndarray) -> None:
    for row, priority in zip(rows, priorities):  # noqa: B905  numba has no `strict`
        node = len(tree) // 2 + row
        tree[node], tree[0] = priority, max(tree[0], priority)
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@jit
def _descend(tree: np.ndarray, draws: np.ndarray, beta: float, rows: np.ndarray, importance: np.ndarray) -> None:
    leaves = len(tree) // 2
    for i, draw in enumerate(draws):
        node, mass = 1, (i + draw) / len(draws) * tree[1]
        while node < leaves:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0:
                mass -= tree[node]
                node += 1
        rows[i], importance[i] = node - leaves, tree[node] ** -beta
    importance /= importance.max()
