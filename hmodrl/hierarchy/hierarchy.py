"""Any number of layers, each steering the one below."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hmodrl.arrays import Array, Observation, State, zeros
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.layer import Explore, Layer, Trace
from hmodrl.storage import fill


class Hierarchy:
    def __init__(self, layers: list[Layer]) -> None:
        """`layers` runs from the top down."""
        self.layers = layers
        self.events = next((m.module.events for layer in layers for m in layer.members if m.module.events), ())
        self.awaits_task = False

    def __getitem__(self, name: str) -> Layer:
        for layer in self.layers:
            if layer.name == name:
                return layer
        raise UserError(f"There is no layer {name!r}. {choices(name, [layer.name for layer in self.layers])}")

    def above(self, layer: Layer) -> Layer | None:
        return dict(zip((lower.name for lower in self.layers[1:]), self.layers, strict=False)).get(layer.name)

    def labels(self, infos: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """The events of a step, one bit each, `[envs]`. The next observation holds them as EVENTS."""
        labels = [sum(1 << bit for bit, name in enumerate(self.events) if info.get(name)) for info in infos]
        return np.array(labels, np.int64)

    def step(
        self, obs: Observation, state: State, first: Array, explore: Mapping[str, Explore] | None = None
    ) -> tuple[Array, State, dict[str, Trace]]:
        """The actions `[envs]`, counted from 0, the next state, and each layer's trace."""
        output, reached = zeros(first), self._reached(obs, state, first)
        states, traces, may_cycle = {}, {}, True
        for layer in self.layers:
            name, own = layer.name, explore.get(layer.name) if explore else None
            traces[name], states[name] = layer.step(
                obs, state and state[name], first, output, reached.get(name), own, may_cycle
            )
            output, may_cycle = traces[name].output, layer.may_cycle
            if layer.hands:
                obs = obs | self.handed(states, [layer])
        return output, states, traces

    def handed(self, state: State, layers: Sequence[Layer]) -> Observation:
        """The parts that `layers` handed down at the step that gave `state`."""
        each = [layer.state_of(name, state[layer.name])["hands"] for layer in layers for name in layer.hands]
        return {name: part for parts in each for name, part in parts.items()}

    def set_task(self, task: Any, check: bool) -> None:
        takers = [m.module.set_task for layer in self.layers for m in layer.members if m.module.set_task]
        if task is not None and not takers:
            raise UserError("task: this agent has no planner for tasks. Train one with experiment=tasks.")
        for take in takers:
            take(task, check)
        self.awaits_task = bool(takers) and task is None

    def _reached(self, obs: Observation, state: State, first: Array) -> dict[str, Array]:
        """For each layer, whether the objective in control there or lower down has just been reached."""
        for layer in self.layers:
            if layer.needs_reached:
                break
        else:
            return {}
        found, below = {}, None
        for layer in reversed(self.layers):
            below = layer.reached(obs, state and state[layer.name], first, below)
            found[layer.name] = first & ~first if below is None else below
        return found

    def get_state(self) -> dict:
        """A copy of all that training changes."""
        return {
            layer.name: {
                "gate": _copy(layer.gate.weights),
                "modules": {
                    m.name: {"weights": _copy(m.weights), "spread": m.spread, "loop_value": m.loop_value}
                    for m in layer.members
                },
            }
            for layer in self.layers
        }

    def set_state(self, state: dict) -> None:
        for layer in self.layers:
            saved = state[layer.name]
            fill(layer.gate.weights, saved["gate"], f"The saved gate of {layer.name}")
            for member in layer.members:
                own = saved["modules"][member.name]
                if member.module.set_weights:
                    member.module.set_weights(_copy(own["weights"]))
                else:
                    fill(member.weights, own["weights"], f"The saved module {member.name}")
                member.spread, member.loop_value = own["spread"], own["loop_value"]
            layer.refresh()


def _copy(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: array.copy() for name, array in weights.items()}
