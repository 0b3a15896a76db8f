"""A hierarchy behind Stable-Baselines3's calling convention."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hmodrl import settings
from hmodrl.abam.arbiters import FORBIDDEN
from hmodrl.arrays import Observation, State, largest
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Trace
from hmodrl.hierarchy.why import Why, explain, names_of
from hmodrl.spaces import MASK, Spaces
from hmodrl.vector.batch import checked

EPSILON = 0.05  # the share of random actions when `deterministic` is false


class Agent:
    """`traces` holds each layer's account of the latest `predict`."""

    def __init__(self, hierarchy: Hierarchy, spaces: Spaces, seed: int = 0) -> None:
        self.hierarchy, self.spaces = hierarchy, spaces
        self.traces: dict[str, Trace] = {}
        self._parts = {name: part for name, part in spaces.parts.items() if name != MASK or part.path}
        self._rng = np.random.default_rng(seed)

    def predict(
        self,
        obs: Any,
        state: State = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, State]:
        """The action for one observation, or the actions for a batch, and the state to pass to the next call."""
        batch, count, single = self._batch(obs, action_masks)
        first = np.zeros(count, bool)
        if state is None or episode_start is not None:
            first[:] = state is None or episode_start
        action, state, self.traces = self.hierarchy.step(batch, state, first)
        if not deterministic:
            lottery = np.where(batch.get(MASK, True), self._rng.random((count, self.spaces.actions)), FORBIDDEN)
            action = np.where(self._rng.random(count) < EPSILON, lottery.argmax(1), action)
        return (action[0] if single else action) + self.spaces.first_action, state

    def why(self, env: int = 0) -> Why:
        """Why the latest `predict` chose its action, layer by layer. `env` picks one observation of a batch."""
        if not self.traces:
            raise UserError("The agent has not acted yet. Call predict first.")
        return explain(names_of(self.hierarchy), self.traces, env)

    def action_values(self, obs: Any, state: State = None) -> dict[str, np.ndarray]:
        """Each lowest-layer module's value for each action, in its objective's own reward units."""
        batch, count, single = self._batch(obs, None)
        layer = self.hierarchy.layers[-1]
        values, _ = layer.values(batch, state and state[layer.name], np.full(count, state is None))
        values = values + np.array([[m.gap] for m in layer.members], np.float32) * (largest(values) - values)
        return {name: values[0, i] if single else values[:, i] for i, name in enumerate(layer.names)}

    def set_threshold(self, module: str, threshold: settings.Threshold | None, layer: str | None = None) -> None:
        """From the next step, hold a module's threshold at a share or at "closed". None gives it back to the gate."""
        self._set(module, layer, {"threshold": threshold})

    def set_weight(self, module: str, weight: float, layer: str | None = None) -> None:
        """From the next step, multiply a module's say in arbitration by `weight`."""
        self._set(module, layer, {"weight": weight})

    def close(self, module: str, layer: str | None = None) -> None:
        self.set_threshold(module, "closed", layer)

    def _set(self, name: str, layer_name: str | None, changes: Mapping[str, Any]) -> None:
        layers = [self.hierarchy[layer_name]] if layer_name else self.hierarchy.layers
        homes = [layer for layer in layers if name in layer.names]
        if not homes:
            raise UserError(f"There is no module {name!r}. {choices(name, [n for x in layers for n in x.names])}")
        if len(homes) > 1:
            raise UserError(f"More than one layer has a module {name!r}. Say which with layer=.")
        member = homes[0].member(name)
        member.settings = settings.changed(member.settings, dict(changes), name)
        homes[0].refresh()

    def _batch(self, obs: Any, masks: Any) -> tuple[Observation, int, bool]:
        """The observation as a batch of named parts, the batch's size, and whether it was a single one."""
        batch, single = {}, None
        for name, part in self._parts.items():
            try:
                value = part.read(obs)
            except (KeyError, IndexError, TypeError):
                raise UserError(f"The agent takes the {self.spaces}, and this one has no {name}.") from None
            if single is None:
                single = isinstance(value, int) or np.ndim(value) <= len(part.shape)
            batch[name] = checked(name, part, [value] if single else value)
        if masks is not None:
            batch[MASK] = np.asarray(masks, bool).reshape(-1, self.spaces.actions)
        return batch, len(batch[name]), bool(single)
