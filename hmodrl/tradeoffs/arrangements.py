"""All that can be changed in a layer without training: its connection, and its modules' thresholds, weights and order.

An arrangement is plain data, `{"connection": {...}, "modules": {name: {...}}}`, with the config's own keys.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hmodrl import kinds
from hmodrl.abam.gates.fixed import FixedGate
from hmodrl.hierarchy.layer import Layer

Arrangement = dict[str, Any]
STEP_SIZES = (0.05, 0.2, 0.7)  # of a mutation, in natural logarithms


class Arrangements:
    """Draws and applies arrangements of one layer.

    A threshold that a gate decides is left to the gate, and so is all of a module that the layer above steers.
    """

    def __init__(
        self, layer: Layer, steered: Sequence[str], arbiters: Sequence[str] | None, rng: np.random.Generator
    ) -> None:
        self.layer, self.rng = layer, rng
        self.free = isinstance(layer.gate, FixedGate)  # such a gate is the same for any order of the modules
        self.pinned = {m.name for m in layer.members if self.free or m.settings.threshold is not None}
        self.names = sorted(self.pinned | (set(layer.names) - set(steered)))
        makers = {kind: kinds.find("arbiter", kind, "args.arbiters") for kind in kinds.built_in("arbiter")}
        self.kind = next((kind for kind, maker in makers.items() if type(layer.arbiter) is maker), None)
        self.arbiters: dict[str | None, Any] = {kind: maker() for kind, maker in makers.items()}
        self.arbiters[self.kind] = layer.arbiter
        self.kinds = list(arbiters) if arbiters and self.kind else [self.kind]

    def first(self) -> list[Arrangement]:
        """The layer as it is, and each module on its own."""
        keys = {"threshold", "weight", "priority"}
        modules = {name: self.layer.member(name).settings.model_dump(include=keys) for name in self.names}
        found = [{"connection": self._connection(self.kind), "modules": modules}]
        for alone in self.names if self.free else ():
            opened = {name: own | {"threshold": 0.0 if name == alone else "closed"} for name, own in modules.items()}
            found.append(found[0] | {"modules": opened})
        return found

    def random(self, names: Sequence[str] | None = None) -> Arrangement:
        """Of the modules `names`, or else of all."""
        rng, kind, names = self.rng, self.kinds[self.rng.integers(len(self.kinds))], names or self.names
        connection, timed = self._connection(kind), kind == "abam" and rng.random() < 0.5
        ranks = rng.permutation(len(names)) if self.free else None
        modules = {}
        for index, name in enumerate(names):
            priority = self.layer.member(name).settings.priority if ranks is None else float(ranks[index])
            threshold: Any = 0.0
            if timed:  # the first module acts without firing, until another's accumulator has had time to fill
                threshold = 1.0 if self.free and priority == len(names) - 1 else self._spread(0.003, 1)
            elif kind == "abam" and rng.random() < 0.3:
                threshold = round(rng.random(), 4)
            if len(names) > 2 and rng.random() < 0.15:
                threshold = "closed"
            threshold = threshold if name in self.pinned else None
            modules[name] = {"threshold": threshold, "weight": self._spread(0.2, 5), "priority": priority}
        if kind in ("abam", "priority"):
            connection["indifference"] = self._spread(0.003, 0.3 if kind == "abam" else 3)
        if kind == "abam":
            horizon = self._spread(10, 200) if timed else self._spread(1, 20) if rng.random() < 0.5 else 1
            connection["decay"] = round(1 - 1 / horizon, 5)
            if connection["evidence"] != "per_output":
                connection["evidence"] = "confidence" if rng.random() < (0.7 if timed else 0.1) else "regret"
            if self.free and not timed and horizon > 1 and rng.random() < 0.5:
                # Turns: the incumbent stays until a rival has had enough, which ends a tug of war.
                connection |= {"fallback": "incumbent", "reset": "fire", "decay": round(1 - 0.25 / horizon, 5)}
                for module in modules.values():
                    module["threshold"] = "closed" if module["threshold"] == "closed" else self._spread(0.02, 0.3)
        return {"connection": connection, "modules": modules}

    def timers(self, names: Sequence[str], length: float) -> Arrangement:
        """The first of `names` starts, and each other takes over after its own number of steps, at most `length`.

        A sure module's evidence is 1, so its accumulator is a clock. With `reset: fire` it takes over again and again.
        """
        decay = 1 - 0.25 / max(length, 1)
        connection = {"kind": "abam", "decay": round(decay, 6), "temperature": 1e-3, "fallback": "incumbent"}
        connection["reset"] = "fire" if len(names) > 2 or self.rng.random() < 0.3 else "episode"
        connection["indifference"] = self._spread(0.003, 0.3)
        modules = {name: self.timer(decay, length) for name in names}
        modules[names[0]]["priority"] = 1.0
        if self.rng.random() < 0.5 or connection["reset"] == "episode":  # it never takes control back
            modules[names[0]]["threshold"] = 1.0
        return {"connection": connection, "modules": modules}

    def timer(self, decay: float, length: float) -> dict[str, Any]:
        """A module that fires after a random number of steps."""
        return {"threshold": _short(1 - decay ** self.rng.uniform(0.5, max(length, 1))), "weight": 1.0, "priority": 0.0}

    def near(self, arrangement: Arrangement) -> Arrangement:
        """A copy with some of its numbers moved a little."""
        found, size = copy.deepcopy(arrangement), self.rng.choice(STEP_SIZES)

        def moved(value: float) -> float:
            return _short(value * math.exp(size * self.rng.normal())) if self.rng.random() < 0.6 else value

        for _, module in sorted(found["modules"].items()):
            module["weight"] = moved(module["weight"])
            if module["threshold"] not in (None, "closed", 1.0):
                module["threshold"] = min(moved(module["threshold"]), 1.0)
        connection = found["connection"]
        if connection.get("indifference"):
            connection["indifference"] = moved(connection["indifference"])
        if connection.get("decay"):
            connection["decay"] = round(1 - min(max(moved(1 - connection["decay"]), 1e-4), 1), 5)
        return found

    def apply(self, arrangement: Arrangement) -> None:
        layer, args = self.layer, dict(arrangement["connection"])
        if args:
            layer.arbiter = replace(self.arbiters[args.pop("kind")], **args)
        for name, changes in arrangement["modules"].items():
            member = layer.member(name)
            member.settings = member.settings.model_copy(update=changes)
        before = layer.names
        layer.members.sort(key=lambda member: member.rank)
        if layer.names != before:
            layer.restack()
        layer.refresh()

    def overrides(self, arrangement: Arrangement) -> dict[str, Any]:
        """The dotted keys that give a saved run this arrangement."""
        return {f"layers.{self.layer.name}.{key}": value for key, value in arrangement.items() if value}

    def _connection(self, kind: str | None) -> dict[str, Any]:
        """Nothing for the user's own arbiter, which is left as it is."""
        return {} if kind is None else {"kind": kind} | asdict(self.arbiters[kind])

    def _spread(self, low: float, high: float) -> float:
        """A draw that is uniform in the logarithm."""
        return _short(math.exp(self.rng.uniform(math.log(low), math.log(high))))


def _short(value: float) -> float:
    return float(f"{value:.4g}")
