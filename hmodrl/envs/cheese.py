"""The cheese maze of Takiguchi, Osawa and Imai (2018), on any map and in any order."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from hmodrl.envs.grid import MAPS, MapSource, read_grid
from hmodrl.errors import UserError

MAX_PICTURE = 1024
MOUSE, CHEESE, PLACE, CENTRE = (37, 99, 235), (245, 184, 0), (226, 214, 178), (205, 214, 224)


class CheeseMaze(gymnasium.Env):
    """The mouse sees its cell, and whether it has just eaten. An eaten cheese moves to the next place.

    `show_cheese` adds the cheese's cell. `pixels` replaces the cells by an image with that many pixels a cell.
    `info["place"]` names the place that the mouse is at, if any.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 12}  # noqa: RUF012
    action_names: Sequence[str] = ("up", "down", "left", "right")
    legend = {"mouse": MOUSE, "cheese": CHEESE, "a place": PLACE, "the centre": CENTRE}  # noqa: RUF012

    def __init__(
        self,
        map: MapSource = MAPS / "cheese.txt",
        order: Sequence[int] | None = None,
        show_cheese: bool = False,
        random_start: bool = False,
        pixels: int = 0,
        render_mode: str | None = None,
    ) -> None:
        self.grid = read_grid(map)
        self.show_cheese, self.random_start, self.pixels = show_cheese, random_start, pixels
        self.render_mode = render_mode
        self.successors = self.grid.successors().tolist()
        numbered = {int(mark): cell for mark, cell in self.grid.marked("123456789")}
        if not self.grid.marked("C") or len(numbered) < 2:
            raise UserError("A cheese maze needs a centre C and at least two places from 1 to 9 on its map.")
        self.centre = self.grid.marked("C")[0][1]
        self.reachable = self._flood()
        self.order = [numbered[place] for place in self._checked(order, numbered)]
        self.places = {"centre": self.centre} | {f"place{n}": cell for n, cell in numbered.items()}
        self._names = {cell: name for name, cell in self.places.items()}
        self.targets = {name: {"cell": cell} for name, cell in self.places.items()}

        seen: dict[str, spaces.Space] = {"cell": spaces.Discrete(len(self.successors))}
        if show_cheese:
            seen["cheese"] = spaces.Discrete(len(self.successors))
        if pixels * max(self.grid.shape) > MAX_PICTURE:
            raise UserError(f"pixels={pixels} makes a picture of over {MAX_PICTURE} pixels a side, which is the limit.")
        if pixels:
            seen = {"image": spaces.Box(0, 255, (*np.multiply(self.grid.shape, pixels), 3), np.uint8)}
        self.observation_space: Any = spaces.Dict(seen | {"ate": spaces.Discrete(2)})
        self.action_space = spaces.Discrete(4)
        self.mouse, self.eaten, self.ate = self.centre, 0, 0

    def _flood(self) -> list[int]:
        return np.flatnonzero(np.isfinite(self.grid.distances([self.centre])[0])).tolist()

    def _checked(self, order: Sequence[int] | None, numbered: dict[int, int]) -> list[int]:
        for place, cell in numbered.items():
            if cell not in self.reachable:
                row, column = self.grid.positions[cell]
                raise UserError(f"Place {place} (row {row + 1}, column {column + 1}) cannot be reached from C.")
        order = list(numbered if order is None else order)
        for place in order:
            if place not in numbered:
                raise UserError(f"env.order names place {place}, and the map has only {list(numbered)}.")
        if not order or any(a == b for a, b in zip(order, order[1:] + order[:1], strict=True)):
            raise UserError(f"env.order is {order}. It is a cycle, and the cheese must move on at each turn.")
        return order

    @property
    def cheese(self) -> int:
        return self.order[self.eaten % len(self.order)]

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.mouse, self.eaten, self.ate = self.centre, 0, 0
        if self.random_start:
            self.mouse = self.reachable[self.np_random.integers(len(self.reachable))]
            self.eaten = int(self.np_random.integers(len(self.order)))
        return self.observe(), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        self.move(action)
        return self.observe(), float(self.ate), False, False, {"place": self._names.get(self.mouse)}

    def move(self, action: int) -> None:
        self.mouse = self.destination(action)
        self.ate = int(self.mouse == self.cheese)
        self.eaten += self.ate

    def destination(self, action: int) -> int:
        return self.successors[self.mouse][action]

    def observe(self) -> dict[str, Any]:
        if self.pixels:
            return {"image": self.grid.picture(self.colours(self.show_cheese), self.pixels), "ate": self.ate}
        if self.show_cheese:
            return {"cell": self.mouse, "ate": self.ate, "cheese": self.cheese}
        return {"cell": self.mouse, "ate": self.ate}

    def colours(self, cheese: bool) -> dict[int, tuple[int, int, int]]:
        colours = dict.fromkeys(self.places.values(), PLACE) | {self.centre: CENTRE}
        return colours | ({self.cheese: CHEESE} if cheese else {}) | {self.mouse: MOUSE}

    def render(self) -> Any:
        if self.render_mode != "ansi":
            return self.grid.picture(self.colours(True), 24) if self.render_mode else None
        rows = [list(row) for row in self.grid.rows]
        for cell, symbol in ((self.cheese, "$"), (self.mouse, "@")):
            row, column = self.grid.positions[cell]
            rows[row][column] = symbol
        return "\n".join("".join(row) for row in rows)

    def optimum(self, steps: int) -> float | None:
        """The most cheeses that can be eaten in `steps`, starting from the centre."""
        if self.random_start:
            return None
        distances = dict(zip(self.order, self.grid.distances(self.order), strict=True))
        at, eaten = self.centre, 0
        while (steps := steps - distances[goal := self.order[eaten % len(self.order)]][at]) >= 0:
            at, eaten = goal, eaten + 1
        return eaten
