"""Making an event happen in few steps, and keeping clear of the other events on the way."""

import numpy as np
from pydantic import NonNegativeFloat

from hmodrl.objectives import Objective, Transition


class SkillObjective(Objective):
    """A step costs 1, and `detour` more if one of the `others` happens at it. A task may forbid any of them."""

    step_reward = -1.0

    def __init__(self, key: str, others: tuple[str, ...] = (), detour: NonNegativeFloat = 4.0) -> None:
        self.key, self.others, self.detour, self.info_keys = key, others, detour, (key,)

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        happened = np.array([bool(info.get(self.key)) for info in transition.infos])
        strayed = np.array([any(map(info.get, self.others)) for info in transition.infos])
        return self.step_reward - self.detour * (strayed & ~happened), happened
