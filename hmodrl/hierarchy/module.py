"""A module maps observations to action values. It acts and never learns."""

from typing import Protocol

from hmodrl.arrays import Array, Observation, State


class Module(Protocol):
    """A module with something to save keeps a dict of NumPy arrays in `weights`. Loading fills them in place."""

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Action values `[envs, actions]`, and the next state. `first` `[envs]` marks the start of an episode."""
