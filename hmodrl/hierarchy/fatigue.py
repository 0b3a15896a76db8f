"""The cure for loops: a module tires of a choice that keeps bringing it back to the same observation.

    Q ← L + γⁿ·(Q − L)

L is the most that looping for ever can pay, and n counts the repeats. This is the Bellman equation of a step that
leads back to itself, as in real-time search (Korf, 1990). `data/loops.py` finds out where it is safe.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from hmodrl.arrays import Array, Observation, State, choose, count_to, floats, namespace, relu

if TYPE_CHECKING:
    from hmodrl.hierarchy.layer import Member

WINDOW = 24  # the steps that are remembered
MAX_GAMMA = 0.99


def fingerprints(parts: Sequence[Array]) -> Array:
    """One number for each of a batch of observations, `[batch]`, which is equal only where they are."""
    xp, total = namespace(parts[0]), 0
    for index, part in enumerate(parts):
        flat = part.reshape(part.shape[0], -1)
        total = total + (flat * xp.asarray(_multipliers(index, flat.shape[1]))).sum(1)
    return total


@cache
def _multipliers(index: int, size: int) -> np.ndarray:
    """Whole numbers, so that a sum over classes or pixels is exact in any order."""
    return np.random.default_rng(index).integers(2**27, 2**28, size).astype(np.float64)


class Fatigue:
    """Of the lowest layer. Its memory is emptied by a new episode, and by a change of `aim`."""

    def __init__(self, members: Sequence["Member"]) -> None:
        self.parts = sorted({name for member in members for name in member.spaces.parts})
        self.floors = np.array([[member.loop_value or 0] for member in members], np.float32)
        rates = [1 if m.loop_value is None else min(m.settings.gamma or 0, MAX_GAMMA) for m in members]
        self.rates = np.array(rates, np.float32)[:, None]

    def __call__(self, values: Array, obs: Observation, aim: Array, state: State, first: Array) -> tuple[Array, State]:
        """The tired values `[envs, modules, actions]`, and what `remember` needs."""
        xp, seen = namespace(first), fingerprints([obs[name] for name in self.parts])[:, None]
        if state is None:
            nothing = xp.zeros_like(aim)[:, None] + xp.zeros(WINDOW, dtype=xp.int64)
            state = {"seen": seen * nothing, "outputs": nothing - 1, "aim": aim}
        outputs = choose(first | (aim != state["aim"]), -1, state["outputs"])
        chosen_here = xp.where(state["seen"] == seen, outputs, -1)[..., None] == count_to(values.shape[2], values)
        repeats = relu(floats(chosen_here).sum(1) - 1)[:, None]  # places that look alike can explain the first
        tired = values - relu(values - xp.asarray(self.floors)) * (1 - xp.asarray(self.rates) ** repeats)
        return tired, {"seen": xp.concatenate([state["seen"][:, 1:], seen], 1), "outputs": outputs, "aim": aim}

    @staticmethod
    def remember(state: State, output: Array) -> State:
        return state | {"outputs": namespace(output).concatenate([state["outputs"][:, 1:], output[:, None]], 1)}
