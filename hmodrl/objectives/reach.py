"""Reaching a state: given parts of the observation take given values."""

import functools
import operator
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from hmodrl.arrays import Array, Observation, namespace
from hmodrl.errors import UserError
from hmodrl.objectives import Objective, Transition
from hmodrl.objectives.reward import RewardObjective, Weighting
from hmodrl.spaces import Spaces

Values = dict[str, float | list[float]]


class Match:
    """Tests whether each named part lies within `tolerance` of its value."""

    def __init__(self, spaces: Spaces, values: Values, tolerance: float = 0.0) -> None:
        self.values, self.tolerance = {}, tolerance
        for name, value in values.items():
            part = spaces.part(name)
            fits = np.size(value) == part.size
            if fits and part.kind == "classes":
                fits = bool(np.isin(value, range(part.start, part.start + part.classes)).all())
            if not fits:
                raise UserError(f"{name} is {part}, so it cannot be {value}.")
            self.values[name] = np.array(value, np.float64 if part.wide else np.float32).reshape(part.shape)

    def __call__(self, obs: Observation) -> Array:
        return functools.reduce(operator.and_, [self._near(obs[name], v) for name, v in self.values.items()])

    def _near(self, part: Array, value: np.ndarray) -> Array:
        target = value if isinstance(part, np.ndarray) else namespace(part).asarray(value)
        near = abs(part - target) <= self.tolerance if self.tolerance else part == target
        return near.reshape(-1, value.size).all(1) if value.ndim else near


class ReachObjective(Objective):
    reached: Match

    def __init__(
        self,
        spaces: Spaces,
        state: Annotated[Values, Field(min_length=1)],
        tolerance: NonNegativeFloat = 0.0,
        reward: float = 0.0,
        step_reward: float = -1.0,
        weights: Weighting | None = None,
    ) -> None:
        """With `weights`, it is also paid that weighting of the environment's reward on its way."""
        self._on_the_way = None if weights is None else RewardObjective(spaces, weights=weights)
        self.reached = Match(spaces, state, tolerance)
        self.reward, self.step_reward = reward, step_reward

    def check(self) -> None:
        if self._on_the_way:
            self._on_the_way.check()

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        reached = self.reached(transition.next_obs)
        paid = self.step_reward + self.reward * reached
        return paid + self._on_the_way(transition)[0] if self._on_the_way else paid, reached
