"""The acting half of an agent: a hierarchy behind Stable-Baselines3's calling convention."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hmodrl import schema, settings
from hmodrl.abam.arbiters import FORBIDDEN
from hmodrl.arrays import Observation, State, choose
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Trace
from hmodrl.hierarchy.why import Why, explain, names_of
from hmodrl.networks.module import EVENTS
from hmodrl.spaces import MASK, Spaces
from hmodrl.vector.checks import checked
from hmodrl.vector.native import each_info

EPSILON = 0.05  # the share of random actions when `deterministic` is false


class Actor:
    """`traces` holds each layer's account of the latest `predict`."""

    def __init__(self, hierarchy: Hierarchy, spaces: Spaces, seed: int = 0) -> None:
        self.hierarchy, self.spaces = hierarchy, spaces
        self.traces: dict[str, Trace] = {}
        self._parts = {name: part for name, part in spaces.parts.items() if name != MASK}
        self._rng = np.random.default_rng(seed)

    def predict(
        self,
        obs: Any,
        state: State = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
        info: Any = None,
    ) -> tuple[Any, State]:
        """The action for one observation, or the actions for a batch, and the state to pass to the next call.

        `info` is the environment's latest. An action mask in it is respected, as are `action_masks`. A task's planner
        reads its events, except at the start of an episode.
        """
        batch, count, single = self._batch(obs)
        if (masks := self._masks(obs, action_masks, info, count, single)) is not None:
            batch[MASK] = masks
        first = np.zeros(count, bool)
        if state is None or episode_start is not None:
            if episode_start is not None and np.size(episode_start) not in (1, count):
                raise UserError(f"episode_start has {np.size(episode_start)} flags, for {count} observations.")
            first[:] = state is None or episode_start
        if self.hierarchy.events:
            if self.hierarchy.awaits_task:
                raise UserError(f"The agent has no task. Give it one, as in set_task({self.hierarchy.events[0]!r}).")
            batch[EVENTS] = self.hierarchy.labels(_infos(info, count, single, first))
        action, state, self.traces = self.hierarchy.step(batch, self._checked(state, count), first)
        if not deterministic:
            lottery = np.where(batch.get(MASK, True), self._rng.random((count, self.spaces.actions)), FORBIDDEN)
            action = choose(self._rng.random(count) < EPSILON, self.spaces.best(lottery), action)
        action = self.spaces.to_env(action)
        return action[0] if single else action, state

    def why(self, env: int = 0) -> Why:
        """Why the latest `predict` chose its action, layer by layer. `env` picks one observation of a batch."""
        if not self.traces:
            raise UserError("The agent has not acted yet. Call predict first.")
        return explain(names_of(self.hierarchy), self.traces, env)

    def action_values(self, obs: Any, state: State = None) -> dict[str, np.ndarray]:
        """Each lowest-layer module's value for each action, in its objective's own reward units."""
        batch, count, single = self._batch(obs)
        if MASK in self.spaces.parts:
            batch[MASK] = self._masks(obs, None, None, count, single)
        (*upper, layer), state, first = (
            self.hierarchy.layers,
            self._checked(state, count),
            np.full(count, state is None),
        )
        if layer.blanks:
            _, after, _ = self.hierarchy.step(batch | {EVENTS: np.zeros(count, np.int64)}, state, first)
            batch |= self.hierarchy.handed(after, upper)
        values, _ = layer.values(batch, state and state[layer.name], first)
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
        member.settings = schema.changed(member.settings, dict(changes), name)
        homes[0].refresh()

    def _batch(self, obs: Any) -> tuple[Observation, int, bool]:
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
            if len(batch[name]) != len(next(iter(batch.values()))):
                raise UserError(f"The observation's {name} is a batch of another size than its other parts.")
        return batch, len(batch[name]), bool(single)

    def _masks(self, obs: Any, given: Any, info: Any, count: int, single: bool) -> np.ndarray | None:
        """`[envs, actions]`. `info` is one environment's, a vector environment's, or a list with one for each."""
        part = self.spaces.parts.get(MASK)
        if given is None and part and part.path:
            given = part.read(obs)
        if given is not None:
            rows = [given] if np.isscalar(given) or (single and len(given) != 1) or np.ndim(given[0]) == 0 else given
        elif isinstance(info, Mapping) and MASK in info:
            present = [True] if single else info.get(f"_{MASK}", [True] * count)
            rows = [
                mask if there else None
                for mask, there in zip([info[MASK]] if single else info[MASK], present, strict=False)
            ]
        elif part or (info and not isinstance(info, Mapping)):
            rows = [each.get(MASK) for each in info] if isinstance(info, list | tuple) else [None] * count
        else:
            return None
        if len(rows) != count:
            raise UserError(f"There are {len(rows)} action masks, for {count} observations.")
        anything = np.ones(self.spaces.actions, bool)
        return np.array([anything if row is None else self.spaces.masks([row])[0] for row in rows])

    def _checked(self, state: State, count: int | None) -> State:
        if state is None:
            return None
        try:
            envs = [len(state[layer.name]["winner"]) for layer in self.hierarchy.layers]
        except (KeyError, IndexError, TypeError):
            raise UserError("`state` must be None, or the second thing that this agent's predict gave.") from None
        if count not in (None, envs[0]):
            raise UserError(f"`state` is that of {envs[0]} environments, and there are {count} observations.")
        return state


def _infos(info: Any, count: int, single: bool, first: np.ndarray) -> list[Any]:
    """From one environment's, a vector environment's, or a list with one for each."""
    if info is None and first.all():
        return [{}] * count
    infos = ([info] if single else each_info(info, count)) if isinstance(info, Mapping) else info
    if not (isinstance(infos, list | tuple) and len(infos) == count and all(isinstance(x, Mapping) for x in infos)):
        raise UserError("A task's progress is read from events. Pass the last step's `info`: predict(…, info=info).")
    return list(infos)
