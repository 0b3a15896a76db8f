"""The environment's own reward: one component, a weighting, or the sum."""

from functools import cached_property

import numpy as np
from pydantic import NonNegativeInt

from hmodrl.errors import UserError
from hmodrl.objectives import Objective, Transition
from hmodrl.spaces import Spaces

Weighting = list[float] | dict[str, float]  # one for each component, or by name. Those not named get 0


class RewardObjective(Objective):
    def __init__(
        self,
        spaces: Spaces,
        component: NonNegativeInt | str | None = None,
        weights: Weighting | None = None,
        scale: float = 1.0,
        until_reward: bool = False,
    ) -> None:
        self.spaces, self.component, self.weights, self.scale = spaces, component, weights, scale
        self.until_reward = until_reward
        if component is not None and weights is not None:
            raise UserError("give a component or weights, not both.")

    @cached_property
    def weighting(self) -> np.ndarray:
        """What it pays for one unit of each component."""
        n, given = max(self.spaces.rewards, 1), self.weights if self.component is None else {self.component: 1.0}
        if isinstance(given, dict):
            found = np.zeros(n)
            found[[self.spaces.component(name) for name in given]] = list(given.values())
        elif len(found := np.ones(n) if given is None else np.array(given, float)) != n:
            raise UserError(f"the reward has {n} components: give {n} weights, or a component from 0 to {n - 1}.")
        return found

    @cached_property
    def _column(self) -> int:
        return self.spaces.component(self.component or 0)

    def check(self) -> None:
        """Only learning needs the reward to fit. A frozen module can serve where the reward is another."""
        _ = self.weighting

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        """Only weights need all the run's components. A stage's own environment may have fewer."""
        if self.weights is not None:
            reward = transition.reward.dot(self.weighting)
        elif self.component is None and self.spaces.rewards > 1:
            reward = transition.reward.sum(1)
        else:
            reward = transition.reward[:, self._column]
        reached = reward > 0 if self.until_reward else np.zeros(len(reward), bool)
        return reward if self.scale == 1 else reward * self.scale, reached
