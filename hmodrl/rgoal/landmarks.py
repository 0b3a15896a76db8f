"""Landmarks as a config gives them, and the parts of an observation that name states."""

import numpy as np

from hmodrl.errors import UserError
from hmodrl.spaces import Part, Spaces

Given = list[int] | dict[str, dict[str, int]]  # states, or an environment's `targets`


def discrete(spaces: Spaces, name: str) -> Part:
    part = spaces.part(name)
    if part.kind != "classes" or part.shape:
        raise UserError(f"RGoal needs {name} to be one discrete state, and it is {part}.")
    return part


class Landmarks:
    """`names`, and `states` counted from 0, within the discrete `part`."""

    def __init__(self, given: Given, part: Part) -> None:
        if isinstance(given, list):
            named = [(str(state), state) for state in given]
        else:
            named = [(name, state) for name, target in given.items() for state in target.values()]
        self.names, self.start = [name for name, _ in named], part.start
        last = part.start + part.classes - 1
        for name, state in named:
            if not part.start <= state <= last:
                raise UserError(f"landmark {name} is state {state}, and the states are {part.start} to {last}.")
        self.states = np.array([state - part.start for _, state in named], np.int64)
        if not len(named) == len(set(self.names)) == len(set(self.states)):
            raise UserError("each landmark must be one state, different from the others.")
        self._numbers = np.full(part.classes, -1)
        self._numbers[self.states] = np.arange(len(named))

    def __len__(self) -> int:
        return len(self.names)

    def placed(self) -> list[tuple[str, int]]:
        """Each name with its state, as it is observed."""
        return list(zip(self.names, (self.states + self.start).tolist(), strict=True))

    def at(self, states: np.ndarray) -> np.ndarray:
        """The number of the landmark on each observed state, or −1."""
        return self._numbers[states - self.start]

    def goals(self, states: np.ndarray) -> np.ndarray:
        """The same, for states that must be landmarks."""
        inside = (states >= self.start) & (states < self.start + len(self._numbers))
        numbers = np.where(inside, self.at(np.where(inside, states, self.start)), -1)
        if (numbers < 0).any():
            known = ", ".join(map(str, self.states[:30] + self.start)) + ", …" * (len(self) > 30)
            raise UserError(f"The goal {states[numbers < 0][0]} is not a landmark. The landmarks are states {known}.")
        return numbers
