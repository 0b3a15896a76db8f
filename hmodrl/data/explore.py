"""How a layer behaves while it learns."""

from dataclasses import replace
from typing import Any

import numba
import numpy as np

from hmodrl import settings
from hmodrl.abam.arbiters.priority import PriorityArbiter
from hmodrl.abam.gates.fixed import FixedGate
from hmodrl.abam.gates.rule import RuleGate
from hmodrl.arrays import Array, Observation, State
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.spaces import Spaces


class Explorer:
    """εz-greedy (Dabney et al., 2021): a random action is held for at least n steps with probability 1/n.

    `epsilon` is the share of steps spent exploring, however long the holds. With `max_repeat` 1 it is ε-greedy.
    """

    def __init__(self, envs: int, actions: int, max_repeat: int, rng: np.random.Generator) -> None:
        self.epsilon, self.max_repeat, self.rng = 1.0, max_repeat, rng
        self.held = np.zeros((envs, 2), np.int64)  # the action, and for how many more steps
        self._mean_hold = float(np.log(max_repeat) + 0.5772 + 0.5 / max_repeat) if max_repeat > 1 else 1.0
        self._draws, self._anything = np.zeros((envs, 3)), np.ones((envs, actions), bool)

    def __call__(self, output: np.ndarray, mask: np.ndarray | None, first: np.ndarray) -> np.ndarray:
        chance = self.epsilon / (self._mean_hold * (1 - self.epsilon) + self.epsilon)
        self.rng.random(out=self._draws)
        allowed = self._anything if mask is None else mask
        _explore(output, allowed, first, self.held, self._draws, chance, self.max_repeat)
        return output


@numba.njit(cache=True)
def _explore(
    output: np.ndarray, allowed: np.ndarray, first: np.ndarray, held: np.ndarray, draws: np.ndarray, chance: float,
    max_repeat: int,
) -> None:  # fmt: skip
    for env, (start, which, length) in enumerate(draws):
        if first[env] or not allowed[env, held[env, 0]]:
            held[env, 1] = 0
        if held[env, 1] == 0 and start < chance and allowed[env].any():
            options = np.flatnonzero(allowed[env])
            held[env, 0], held[env, 1] = (options[int(which * len(options))], int(min(1 / (1 - length), max_repeat)))
        if held[env, 1] > 0:
            output[env] = held[env, 0]
            held[env, 1] -= 1


def on_its_own(layer: Layer) -> Layer:
    """`layer` with nothing above it and all its modules open."""
    return replace(layer, gate=FixedGate(layer.names, []), use_own_thresholds=False)


def taking_turns(layer: Layer, turn_steps: int) -> list[Layer]:
    """`layer` under one that, when it explores, hands sole control to a random module for a turn."""
    spaces = Spaces(parts={}, actions=len(layer.names), outputs=tuple(layer.names))

    def indifferent(obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        return np.zeros((len(first), spaces.actions), np.float32), None

    no_objective: Any = None
    umpire = Member("turns", indifferent, no_objective, spaces, settings.Module())
    decide = settings.Decide(every=turn_steps)
    above = Layer(f"{layer.name} turns", [umpire], spaces, FixedGate(["turns"], []), PriorityArbiter(), decide)
    gate = RuleGate(layer.names, layer.names, layer.spaces)
    return [above, replace(layer, gate=gate, arbiter=PriorityArbiter(), use_own_thresholds=False)]
