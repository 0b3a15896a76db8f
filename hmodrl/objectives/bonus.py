"""The environment's reward, and a bonus for each of some events. Scores still count the reward alone."""

import numpy as np

from hmodrl.objectives import Transition
from hmodrl.objectives.reward import RewardObjective
from hmodrl.spaces import Spaces


class BonusObjective(RewardObjective):
    def __init__(self, spaces: Spaces, bonuses: dict[str, float], scale: float = 1.0) -> None:
        """`scale` multiplies the environment's reward."""
        super().__init__(spaces, scale=scale)
        self.bonuses, self.info_keys = bonuses, tuple(bonuses)

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        reward, reached = super().__call__(transition)
        paid = [sum(bonus for key, bonus in self.bonuses.items() if info.get(key)) for info in transition.infos]
        return reward + paid, reached
