"""The cheese maze with a cat, which makes two objectives compete at the same moment."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces

from hmodrl.envs.cheese import CheeseMaze
from hmodrl.envs.grid import Grid
from hmodrl.errors import UserError

CAT = (220, 38, 38)
CHASE = 0.5  # the share of the cat's moves that follow a shortest path; the others are random
MAX_CELLS = 2500  # the cat's tables have an entry for each pair of cells
MAX_SOLVED = 250_000  # states


class CheeseMazeCat(CheeseMaze):
    """The reward is (+1 for a cheese, −1 for a catch). The mouse sees the cat, and moves first.

    Sharing a cell after either move is a catch. The cat then jumps to the cell farthest from the mouse, and
    does nothing more in that step. It starts in the first cell that the mouse could reach, in row-major order.
    """

    legend = CheeseMaze.legend | {"cat": CAT}

    def __init__(self, **maze: Any) -> None:
        super().__init__(**maze)
        if len(self.successors) > MAX_CELLS:
            raise UserError(f"A maze with a cat has at most {MAX_CELLS:,} cells, not {len(self.successors):,}.")
        self.towards, self.farthest = _pursuit(self.grid)
        self.cat = self.lair = next(cell for cell in self.reachable if cell != self.centre)
        self.reward_space = spaces.Box(np.array([0, -1], np.float32), np.array([1, 0], np.float32))
        self.reward_dim = 2
        if not self.pixels:
            cat = {"cat": spaces.Discrete(len(self.successors))}
            self.observation_space = spaces.Dict(self.observation_space.spaces | cat)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        _, info = super().reset(seed=seed)
        self.cat = self.lair
        while self.random_start:
            self.cat = self.reachable[self.np_random.integers(len(self.reachable))]
            if self.cat != self.mouse:
                break
        return self.observe(), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        self.move(action)
        if self.cat != self.mouse:
            draw = (self.np_random.random() - CHASE) / (1 - CHASE)
            self.cat = self.towards[self.mouse][self.cat] if draw < 0 else self.successors[self.cat][int(4 * draw)]
        caught = self.cat == self.mouse
        if caught:
            self.cat = self.farthest[self.mouse]
        reward = np.array((self.ate, -caught), np.float32)
        return self.observe(), reward, False, False, {"place": self._names.get(self.mouse), "caught": caught}

    def observe(self) -> dict[str, Any]:
        return super().observe() if self.pixels else super().observe() | {"cat": self.cat}

    def colours(self, cheese: bool) -> dict[int, tuple[int, int, int]]:
        return super().colours(cheese) | {self.cat: CAT}

    def render(self) -> Any:
        picture = super().render()
        if self.render_mode != "ansi":
            return picture
        row, column = self.grid.positions[self.cat]
        at = row * (self.grid.shape[1] + 1) + column
        return f"{picture[:at]}&{picture[at + 1 :]}"

    def optimum(self, steps: int) -> float | None:
        """The best expected score in `steps` of a mouse that knows where the cheese is. None if too large."""
        if self.random_start or len(self.order) * len(self.successors) ** 2 > MAX_SOLVED:
            return None
        return float(_best_values(self.grid, tuple(self.order), steps)[self.centre, self.lair, 0])


@functools.lru_cache(8)
def _pursuit(grid: Grid) -> tuple[list[list[int]], list[int]]:
    """The cat's next cell on a shortest path, `[mouse][cat]`, and the cell farthest from each, `[mouse]`."""
    successors = grid.successors()
    distances = grid.distances(range(len(successors)))
    moves = distances[:, successors].argmin(2)
    farthest = np.where(np.isfinite(distances), distances, -1).argmax(1)
    return successors[np.arange(len(successors)), moves].tolist(), farthest.tolist()


@functools.lru_cache(8)
def _best_values(grid: Grid, order: tuple[int, ...], steps: int) -> np.ndarray:
    """Backward induction over `[mouse, cat, the cheese's turn]`."""
    from scipy.sparse import csr_array  # slow to import, and most commands never need it

    successors, (towards, farthest) = grid.successors(), map(np.array, _pursuit(grid))
    n = len(successors)
    mouse, cat = np.indices((n, n)).reshape(2, -1, 1)  # after the mouse's move
    moved = np.where(cat == mouse, cat, np.hstack([towards[mouse, cat], successors[cat[:, 0]]]))
    chances = np.broadcast_to([CHASE, *[(1 - CHASE) / 4] * 4], moved.shape)
    catches = (chances * (moved == mouse)).sum(1, keepdims=True)
    after = mouse * n + np.where(moved == mouse, farthest[mouse], moved)
    cat_moves = csr_array((chances.ravel(), (np.arange(n * n).repeat(5), after.ravel())), (n * n, n * n))

    values, turns = np.zeros((n, n, len(order))), np.arange(len(order))
    for _ in range(steps):
        arrived = (cat_moves @ values.reshape(n * n, -1) - catches).reshape(values.shape)
        arrived[order, :, turns] = 1 + arrived[order, :, (turns + 1) % len(order)]
        values = arrived[successors.T].max(0)
    return values
