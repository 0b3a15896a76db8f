"""An event in `info`: the key is true, or has a given value."""

import numpy as np

from hmodrl.objectives import Objective, Transition


class EventObjective(Objective):
    def __init__(
        self, key: str, value: int | str | None = None, reward: float = 1.0, step_reward: float = 0.0, ends: bool = True
    ) -> None:
        self.key, self.value, self.reward, self.step_reward, self.ends = key, value, reward, step_reward, ends
        self.info_keys = (key,)

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        found = [info.get(self.key) for info in transition.infos]
        happened = np.array([bool(x) if self.value is None else x == self.value for x in found])
        return self.step_reward + self.reward * happened, happened & self.ends
