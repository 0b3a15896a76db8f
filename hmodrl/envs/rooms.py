"""The rooms of Ichisugi et al. (2018): walk from any cell to a landmark by eight moves."""

import math
import string
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hmodrl.envs.grid import MAPS, STRAIGHT, MapSource, read_grid
from hmodrl.errors import UserError, choices

MOVES = (*STRAIGHT, (-1, -1), (-1, 1), (1, -1), (1, 1))
AGENT, GOAL, LANDMARK, CLOSED = (210, 60, 60), (240, 180, 40), (150, 190, 230), (120, 70, 50)
Place = str | Sequence[int]  # a landmark's name, or a (row, column)
Observation = dict[str, Any]


class Rooms(gym.Env):
    """A straight move or a bump costs 1 and a diagonal move √2. The episode ends at the goal.

    The observation holds `cell`, the `goal` cell, `position` (row, column) and `landmark`: the cell
    underfoot if it is a landmark, and otherwise the number of cells. With `noise`, the position has
    Gaussian noise of that many cells and `cell` is left out. The places in `closed` cannot be entered.
    Goals are drawn from the landmarks, or from all cells on a map that marks none.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012
    action_names = ("up", "down", "left", "right", "up-left", "up-right", "down-left", "down-right")
    legend = {"agent": AGENT, "goal": GOAL, "landmark": LANDMARK, "closed": CLOSED}  # noqa: RUF012

    def __init__(
        self,
        map: MapSource = MAPS / "rooms.txt",
        noise: float = 0.0,
        closed: Sequence[Place] = (),
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(noise, int | float) or not 0 <= noise < math.inf:
            raise UserError(f"noise is a standard deviation in cells, 0 or more, not {noise!r}.")
        self.grid, self.noise, self.render_mode = read_grid(map), noise, render_mode
        self.landmarks = dict(self.grid.marked(string.ascii_lowercase))
        for _, cell in self.grid.marked("*"):
            self.landmarks["r{}c{}".format(*self.grid.positions[cell])] = cell
        self.targets = {name: {"landmark": cell} for name, cell in self.landmarks.items()}
        cells, marks = len(self.grid.positions), list(self.landmarks.values())
        self.underfoot = np.full(cells, cells)
        self.underfoot[marks] = marks

        self.action_space = spaces.Discrete(len(MOVES))
        corner = np.array(self.grid.shape, np.float32) - 0.5
        self._area = spaces.Box(np.full(2, -0.5, np.float32), corner)
        parts: dict[str, gym.Space] = {} if noise else {"cell": spaces.Discrete(cells)}
        parts |= {"goal": spaces.Discrete(cells), "landmark": spaces.Discrete(cells + 1)}
        self.observation_space = spaces.Dict(parts | {"position": self._area})

        self.close_doors(())
        self._check_landmarks_connect()
        if closed:
            self.close_doors(closed)
        self.cell = self.goal = 0

    def close_doors(self, places: Sequence[Place]) -> None:
        """Close these places and open all others. Cells and landmarks keep their numbers."""
        from scipy.sparse import csgraph, csr_array  # slow to import

        if not isinstance(places, Sequence) or isinstance(places, str):
            raise UserError(f"closed is a list of landmarks or [row, column] pairs, such as [b]: not {places!r}.")
        self.closed = [self._cell(place, "closed door") for place in places]
        successors = self.grid.successors(MOVES)
        here = np.arange(len(successors))[:, None]
        blocked = np.isin(successors, self.closed) | np.isin(here, self.closed)
        self.successors = np.where(blocked, here, successors)  # [cells, moves]
        self.rewards = np.where(self.successors == here, -1.0, -np.hypot(*np.transpose(MOVES)))
        cell, move = np.nonzero(self.successors != here)
        edges = (-self.rewards[cell, move], (cell, self.successors[cell, move]))
        self._graph = csr_array(edges, shape=(len(here),) * 2)
        self._component = csgraph.connected_components(self._graph)[1]
        goals = np.array(list(self.landmarks.values()), int) if self.landmarks else here[:, 0]
        self.goals = goals[np.bincount(self._component)[self._component[goals]] > 1]
        if not len(self.goals):
            raise UserError("No goal can be reached: each is closed or walled in.")

    def distances(self, goals: Sequence[int] | np.ndarray) -> np.ndarray:
        """Dijkstra's path costs, `[goals, cells]`, infinite where there is no path."""
        from scipy.sparse import csgraph

        return csgraph.dijkstra(self._graph, indices=goals)

    def optimum(self, steps: int) -> float | None:
        """The best mean return over all starts and goals; None if it is out of reach or costly to find."""
        if len(self.goals) * len(self.successors) > 20_000_000:
            return None
        costs = self.distances(self.goals)
        drawn = np.isfinite(costs) & (costs > 0)
        return -float(costs.mean(1, where=drawn).mean()) if costs[drawn].max() <= steps else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` may fix the `start`, the `goal` or both."""
        super().reset(seed=seed)
        fixed = {key: self._cell(options[key], key) for key in ("start", "goal") if options and key in options}
        start, goal = fixed.get("start"), fixed.get("goal")
        if goal is None:
            goal = self._draw(self.goals, start)
        elif self.landmarks and goal not in self.landmarks.values():
            name = self._name(goal)
            raise UserError(f"The goal {name} is not a landmark. {choices(name, self.landmarks)}")
        if start is None:
            start = self._draw(np.arange(len(self.successors)), goal)
        if start == goal:
            raise UserError(f"The start and the goal are both {self._name(goal)}. They must differ.")
        if self._component[start] != self._component[goal]:
            raise UserError(f"The goal {self._name(goal)} cannot be reached from {self._name(start)}.")
        self.cell, self.goal = start, goal
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(MOVES):
            raise UserError(f"The action {action} is not one of 0 to {len(MOVES) - 1}.")
        reward = float(self.rewards[self.cell, action])
        self.cell = int(self.successors[self.cell, action])
        return self._observe(), reward, self.cell == self.goal, False, {}

    def render(self) -> Any:
        colours = dict.fromkeys(self.landmarks.values(), LANDMARK)
        colours |= dict.fromkeys(self.closed, CLOSED)
        colours |= {self.goal: GOAL, self.cell: AGENT}
        return self.grid.picture(colours, max(1, 400 // max(self.grid.shape)))

    def _observe(self) -> Observation:
        position = np.array(self.grid.positions[self.cell], np.float32)
        parts = {"goal": self.goal, "landmark": int(self.underfoot[self.cell])}
        if not self.noise:
            return {"cell": self.cell, **parts, "position": position}
        position += self.noise * self.np_random.standard_normal(2, np.float32)
        return {**parts, "position": position.clip(self._area.low, self._area.high)}

    def _draw(self, cells: np.ndarray, other: int | None) -> int:
        """One of `cells` that is connected to `other` and differs from it."""
        if other is not None:
            cells = cells[(self._component[cells] == self._component[other]) & (cells != other)]
            if not len(cells):
                raise UserError(f"{self._name(other)} cannot be reached from any other start or goal.")
        return int(cells[self.np_random.integers(len(cells))])

    def _cell(self, place: Place, role: str) -> int:
        if isinstance(place, str):
            if place not in self.landmarks:
                raise UserError(f"The {role} {place!r} is not a landmark. {choices(place, self.landmarks)}")
            return self.landmarks[place]
        try:
            row, column = place
            return self.grid.cells[row, column]
        except (KeyError, TypeError, ValueError):
            raise UserError(f"The {role} {place!r} is not the (row, column) of a floor cell.") from None

    def _name(self, cell: int) -> str:
        names = {cell: name for name, cell in self.landmarks.items()}
        return f"{names.get(cell, '')} {self.grid.positions[cell]}".strip()

    def _check_landmarks_connect(self) -> None:
        cells = list(self.landmarks.values())
        main = max(cells, key=np.bincount(self._component)[self._component].__getitem__, default=0)
        for cell in cells:
            if self._component[cell] != self._component[main]:
                raise UserError(
                    f"Landmark {self._name(cell)} cannot be reached from landmark {self._name(main)}. "
                    "Open a way between them in the map, or remove one."
                )
