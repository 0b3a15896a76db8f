"""Grids with things on them. To step onto a thing, or to stay on it, is an event: `info[name]` is true.

Office and Craft follow the rules of Toro Icarte et al. (2022), Reward Machines. None pays a reward or ever ends.
"""

from itertools import cycle
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from hmodrl.envs.grid import STRAIGHT, Grid, Position
from hmodrl.errors import UserError

COLOURS = [
    (120, 72, 40),
    (66, 133, 244),
    (171, 71, 188),
    (52, 168, 83),
    (251, 188, 5),
    (0, 172, 193),
    (255, 112, 67),
    (96, 125, 139),
]
AGENT = (220, 30, 30)
# A thin wall lies between two cells, so these rows and columns alternate between walls and cells.
OFFICE = """
#########################
#. . .#. . .#. . .#. . .#
#     #     #     #     #
#. b . . * . . * . . c .#
#     #     #     #     #
#. . .#f . .#. . .#. . .#
### ##### ##### ##### ###
#. . .#. . .#. . .#. . .#
#     #     #     #     #
#. * .#. o .#. m .#. * .#
#     #     #     #     #
#. . .#. . .#. . .#. . .#
### ################# ###
#. . .#. . .#. . f#. . .#
#     #     #     #     #
#. a @ . * . . * . . d .#
#     #     #     #     #
#. . .#. . .#. . .#. . .#
#########################
"""
OFFICE_THINGS = {"f": "coffee", "m": "mail", "o": "office", "*": "plant", "a": "a", "b": "b", "c": "c", "d": "d"}
CRAFT_THINGS = {"wood": 5, "toolshed": 2, "workbench": 2, "grass": 5, "factory": 2, "iron": 5, "gold": 2, "gem": 2}


class Things(gymnasium.Env):
    """The observation is the row and the column. With probability `slip`, a move goes in a random direction."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    action_names = ("up", "down", "left", "right")

    def __init__(
        self, grid: Grid, successors: np.ndarray, things: dict[int, str], starts: list[int], slip: float = 0.0,
        render_mode: str | None = None,
    ) -> None:  # fmt: skip
        if not 0 <= slip <= 1:
            raise UserError(f"slip is a probability, and is {slip}.")
        self.grid, self.successors, self.things, self.starts, self.slip = grid, successors, things, starts, slip
        self.event_names, self.render_mode = tuple(sorted(set(things.values()))), render_mode
        self.legend = {"agent": AGENT} | dict(zip(self.event_names, cycle(COLOURS)))
        self._seen = np.transpose([np.unique(axis, return_inverse=True)[1] for axis in np.transpose(grid.positions)])
        self.observation_space, self.action_space = spaces.MultiDiscrete(self._seen.max(0) + 1), spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.cell = self.starts[self.np_random.integers(len(self.starts))]
        return self._seen[self.cell].copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self.slip and self.np_random.random() < self.slip:
            action = self.np_random.integers(4)
        self.cell = int(self.successors[self.cell, action])
        thing = self.things.get(self.cell)
        return self._seen[self.cell].copy(), 0.0, False, False, {thing: True} if thing else {}

    def render(self) -> Any:
        colours = {cell: self.legend[name] for cell, name in self.things.items()}
        return self.grid.picture(colours | {self.cell: AGENT}, max(320 // max(self.grid.shape), 1))


class _ThinWalls(Grid):
    @property
    def positions(self) -> list[Position]:  # type: ignore[override]
        return [(r, c) for r in range(1, self.shape[0], 2) for c in range(1, self.shape[1], 2)]


def office(slip: float = 0.0, render_mode: str | None = None) -> Things:
    """Twelve rooms of 3 × 3 cells, with two coffee machines, the mail, the office, six plants and four corners."""
    grid = _ThinWalls(rows := tuple(OFFICE.strip().splitlines()))
    successors = [
        [cell if rows[r + dr][c + dc] == "#" else grid.cells[r + 2 * dr, c + 2 * dc] for dr, dc in STRAIGHT]
        for (r, c), cell in grid.cells.items()
    ]
    things = {cell: OFFICE_THINGS[mark] for mark, cell in grid.marked("".join(OFFICE_THINGS))}
    return Things(grid, np.array(successors), things, [grid.marked("@")[0][1]], slip, render_mode)


def craft(layout: int = 0, slip: float = 0.0, render_mode: str | None = None) -> Things:
    """An open field of 39 × 39 cells. It starts at the centre, and `layout` seeds where the 25 things lie."""
    grid = _walled(np.zeros((39, 39), bool))
    start, names = grid.cells[20, 20], [name for name, count in CRAFT_THINGS.items() for _ in range(count)]
    cells = np.random.default_rng(layout).permutation(np.delete(np.arange(len(grid.cells)), start))
    things = dict(zip(cells.tolist(), names, strict=False))
    return Things(grid, grid.successors(), things, [start], slip, render_mode)


def scattered(layout: int = 0, size: int = 15, slip: float = 0.0, render_mode: str | None = None) -> Things:
    """Walls on a fifth of the cells, and lava on a twelfth. Five things lie in one to four places each."""
    if not 7 <= size <= 256:
        raise UserError(f"size must be from 7 to 256, and is {size}.")
    rng, reached = np.random.default_rng(layout), np.zeros(0, int)
    while len(reached) < 0.7 * size**2:
        grid = _walled(rng.random((size, size)) < 0.2)
        reached = np.flatnonzero(np.isfinite(grid.distances([len(grid.cells) // 2])[0]))
    names = [name for name in ("key", "gem", "food", "tool", "home") for _ in range(rng.integers(1, 5))]
    names += ["lava"] * (size**2 // 12)
    cells = rng.permutation(reached).tolist()
    things = dict(zip(cells, names, strict=False))
    return Things(grid, grid.successors(), things, cells[len(names) :], slip, render_mode)


def _walled(walls: np.ndarray) -> Grid:
    return Grid(tuple("".join(row) for row in np.where(np.pad(walls, 1, constant_values=True), "#", ".")))
