"""Reaching a state at the least cost, where the costs are the environment's own rewards."""

from typing import Annotated

import numpy as np
from pydantic import Field

from hmodrl.objectives import Objective, Transition
from hmodrl.objectives.reach import Match, Values
from hmodrl.spaces import Spaces


class TravelObjective(Objective):
    reached: Match

    def __init__(self, spaces: Spaces, state: Annotated[Values, Field(min_length=1)]) -> None:
        self.reached = Match(spaces, state)

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        return transition.reward.sum(1), self.reached(transition.next_obs)
