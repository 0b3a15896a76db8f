"""A point in a maze of rooms, with a goal that is given, or a treasure that is not."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from hmodrl.envs.grid import MapSource, read_grid
from hmodrl.envs.rooms_maps import generate_rooms
from hmodrl.errors import UserError

MOVES = 0.5 * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])
NOISE, RADIUS = 0.03, 0.6  # in cells


class Maze(gymnasium.Env):
    """In Gymnasium-Robotics' convention. Eight moves go half a cell, and reaching the goal pays 1 and ends it.

    `layout` seeds a map of 4 × 4 rooms, unless there is a `map`. The cells in `closed` are walls.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}  # noqa: RUF012
    legend = {"goal": (52, 168, 83), "agent": (220, 30, 30)}  # noqa: RUF012

    def __init__(
        self, layout: int = 0, map: MapSource | None = None, closed: list[tuple[int, int]] | None = None,
        render_mode: str | None = None,
    ) -> None:  # fmt: skip
        self.grid, self.render_mode = read_grid(map or generate_rooms(4, 4, 3, layout, 0.15)), render_mode
        self.floor = self.grid.cells.keys() - {tuple(cell) for cell in closed or ()}
        self._cells = sorted(self.floor)
        if len(self._cells) < 2:
            raise UserError("The maze needs two open cells.")
        plane = spaces.Box(0, max(self.grid.shape), (2,))
        self.observation_space: Any = spaces.Dict(observation=plane, achieved_goal=plane, desired_goal=plane)
        self.action_space = spaces.Discrete(len(MOVES))

    def _ends(self) -> np.ndarray:
        return np.array([self._cells[i] for i in self.np_random.choice(len(self._cells), 2, replace=False)])

    def _seen(self) -> Any:
        at = self.at.astype(np.float32)
        return {"observation": at, "achieved_goal": at.copy(), "desired_goal": self.goal.astype(np.float32)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.at, self.goal = self._ends() + self.np_random.uniform(0.4, 0.6, (2, 2))
        return self._seen(), {}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < RADIUS).astype(float)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        there = self.at + MOVES[action] + self.np_random.normal(0, NOISE, 2)
        if (there[0] // 1, there[1] // 1) in self.floor:
            self.at = there
        reward = float(self.compute_reward(self.at, self.goal, {}))
        return self._seen(), reward, reward > 0, False, {}

    def render(self) -> Any:
        marks = {self.legend["goal"]: self.goal, self.legend["agent"]: self.at}
        colours = {self.grid.cells[at[0] // 1, at[1] // 1]: colour for colour, at in marks.items()}
        walls = {self.grid.cells[cell]: (120, 72, 40) for cell in self.grid.cells.keys() - self.floor}
        return self.grid.picture(walls | colours, max(320 // max(self.grid.shape), 1))


class TreasureMaze(Maze):
    """The observation is the position alone. It starts in the first cell, and the reward lies in the farthest."""

    def __init__(self, layout: int = 0, map: MapSource | None = None, render_mode: str | None = None) -> None:
        super().__init__(layout, map, None, render_mode)
        self.observation_space, distances = self.observation_space["observation"], self.grid.distances([0])[0]
        self._treasure = self.grid.positions[np.where(np.isfinite(distances), distances, 0).argmax()]

    def _ends(self) -> np.ndarray:
        return np.array([self._cells[0], self._treasure])

    def _seen(self) -> Any:
        return self.at.astype(np.float32)
