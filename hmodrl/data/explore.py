"""The behaviour policy: how a layer acts while it learns."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from hmodrl.abam.arbiters.priority import PriorityArbiter
from hmodrl.abam.gates import Gate
from hmodrl.arrays import Array, Observation, State
from hmodrl.data.collector import Collector, Decision
from hmodrl.data.draws import Draws, uniform
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.jit import in_place, inlined
from hmodrl.settings import Decide
from hmodrl.spaces import Spaces
from hmodrl.vector.batch import Envs


class Explorer:
    """εz-greedy (Dabney et al., 2021): a random action is held for at least n steps with probability 1/n.

    `epsilon` is the share of steps spent exploring, however long the holds. With `max_repeat` 1 it is ε-greedy.
    A hold goes on into the next episode, or short episodes would cut that share. Each branch explores on its own.
    Where a decision lasts `period` steps, holds are counted in decisions.
    """

    def __init__(self, envs: int, spaces: Spaces, max_repeat: int, rng: np.random.Generator, period: int = 1) -> None:
        self.epsilon, self.max_repeat, self._draws, self.period = 1.0, max_repeat, Draws(rng), period
        self._starts = np.cumsum([0, *(spaces.branches or [spaces.actions])])
        branches = len(self._starts) - 1
        self.held = np.zeros((envs, branches, 2), np.int64)  # the action, and for how many more steps
        self._mean_hold = float(np.log(max_repeat) + 0.5772 + 0.5 / max_repeat) if max_repeat > 1 else 1.0
        self._anything = np.ones((envs, spaces.actions), bool)

    def __call__(self, output: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        chance = self.epsilon / (self.period * self._mean_hold * (1 - self.epsilon) + self.epsilon)
        allowed, source = self._anything if mask is None else mask, self._draws.source
        _explore(output, allowed, self._starts, self.held, source, chance, self.max_repeat, self.period)
        return output

    def set_state(self, held: np.ndarray) -> None:
        self.held[:] = np.resize(held, self.held.shape)
        self.held[..., 0] %= np.diff(self._starts)


@in_place
def _explore(
    output: np.ndarray, mask: np.ndarray, starts: np.ndarray, holds: np.ndarray, source: tuple[int, int],
    chance: float, max_repeat: int, period: int,
) -> None:  # fmt: skip
    for env, branch in np.ndindex(len(output), holds.shape[1]):
        start, which, length, held = uniform(source), uniform(source), uniform(source), holds[env, branch]
        allowed = mask[env, starts[branch] : starts[branch + 1]]
        if not allowed[held[0]]:
            held[1] = 0
        if held[1] == 0 and start < chance and allowed.any():
            held[0], held[1] = _one_of(allowed, which), period * int(min(1 / (1 - length), max_repeat))
        if held[1] > 0:
            output.flat[env * holds.shape[1] + branch] = held[0]
            held[1] -= 1


@inlined
def _one_of(allowed: np.ndarray, draw: float) -> int:
    """Each allowed action has an equal share of the draws, which run from 0 to 1."""
    action, left = -1, int(draw * allowed.sum())
    while left >= 0:
        action += 1
        left -= allowed[action]
    return action


class Behaviour(Protocol):
    """Acts in the environments, and hands each step to a collector."""

    rollout: Rollout
    explorer: Explorer

    def collect(self, collector: Collector) -> Step: ...

    def get_state(self) -> dict[str, Any]:
        return {"rollout": self.rollout.get_state(), "held": self.explorer.held}

    def set_state(self, state: dict[str, Any]) -> None:
        """In another number of environments than before, new episodes start."""
        if len(state["held"]) == len(self.explorer.held):
            self.rollout.set_state(state["rollout"])
        self.explorer.set_state(state["held"])


class Turns(Gate):
    """A gate that opens one module at a time, drawn at random, for a turn of at most `steps`."""

    def __init__(self, envs: int, modules: int, steps: int, rng: np.random.Generator) -> None:
        self.steps, self.rng = steps, rng
        self.module, self.left = np.zeros(envs, np.int64), np.zeros(envs, np.int64)
        self._thresholds = np.full((envs, modules), np.inf if modules > 1 else 0, np.float32)

    def advance(self, first: np.ndarray) -> None:
        if len(over := (first | (self.left <= 0)).nonzero()[0]):
            self.left[over] = self.steps
            self.hand(over, self.rng.integers(self._thresholds.shape[1], size=len(over)))
        self.left -= 1

    def hand(self, envs: np.ndarray, modules: np.ndarray) -> None:
        self._thresholds[envs], self.module[envs] = np.inf, modules
        self._thresholds[envs, modules] = 0

    def __call__(self, above: Array, obs: Observation) -> Array:
        return self._thresholds


class LayerBehaviour(Behaviour):
    """A layer's modules take turns, with the layers above left out. With `control: hierarchy`, it acts in its place."""

    def __init__(self, job: Job, envs: Envs, banks: list[int], rng: np.random.Generator) -> None:
        """`banks` are the layer's stacks that learn."""
        config, layer, self._banks = job.settings, replace(job.layer, tires=False), banks
        place = [other.name for other in job.hierarchy.layers].index(layer.name)
        above, below = job.hierarchy.layers[:place], job.hierarchy.layers[place + 1 :]
        if job.own_task:
            layer, below = replace(layer, decide=Decide()), []
        every = layer.decide.every
        repeats = every == 1 or (layer.spaces.outputs and layer.decide == Decide(every=every) and config.max_repeat > 1)
        self.explorer = Explorer(
            len(envs), layer.spaces, config.max_repeat if repeats else 1, rng, every if repeats else 1
        )
        self.turns, self._takes_turns = Turns(len(envs), len(layer.members), config.turn_steps, rng), False
        if config.control == "turns" or job.own_task:
            self._takes_turns = len(layer.members) > 1
            arbiter = PriorityArbiter() if self._takes_turns else layer.arbiter
            above, layer = [], replace(layer, gate=self.turns, arbiter=arbiter, use_own_thresholds=False)
        self.layer = layer
        self.rollout = Rollout(Hierarchy([*above, layer, *below]), envs, {layer.name: self.explorer})

    def collect(self, collector: Collector) -> Step:
        if self._takes_turns:
            self.turns.advance(self.rollout.envs.first)
        step = next(self.rollout)
        trace = step.traces[self.layer.name]
        memories = (self._memory(step.state), self._memory(step.next_state)) if collector.remembers else ()
        collector.add(step.transition, Decision(trace.output, trace.values, trace.winner, trace.decided, *memories))
        if self._takes_turns:  # a turn is over once its objective is reached
            self.turns.left[(collector.reached & (collector.columns[:, None] == trace.winner)).any(0)] = 0
        return step

    def _memory(self, state: State) -> list[State] | None:
        return state and [state[self.layer.name]["banks"][bank] for bank in self._banks]

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"turns": [self.turns.module, self.turns.left]}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if (turns := state.get("turns")) and len(turns[0]) == len(self.turns.left):
            self.turns.hand(np.arange(len(turns[0])), turns[0])
            self.turns.left[:] = turns[1]
