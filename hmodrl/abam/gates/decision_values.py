"""The learned half of decision values (Tajmajer, 2018): how much is at stake for each module."""

from dataclasses import dataclass

import numpy as np

from hmodrl.abam.gates import Gate
from hmodrl.abam.gates.learned import GateNetworks, Hidden, reading
from hmodrl.abam.gates.rule import Rule, RuleGate
from hmodrl.arrays import Array, Observation, namespace
from hmodrl.schema import Configured
from hmodrl.spaces import Spaces


@dataclass
class DecisionValuesGate(Configured, Gate):
    """D is a module's discounted sum of absolute rewards. Its threshold is 1 − σ((D − mean) / deviation).

    A module that the layer above could name, and does not, is closed.

    Args:
        inputs: The parts of the observation that its networks read. All, by default.
        hidden: The widths of their hidden layers.
    """

    inputs: list[str] | None = None
    hidden: Hidden = (64,)

    trainer = "decision_values"

    def attach(self, names: list[str], outputs_above: list[str], spaces: Spaces, rng: np.random.Generator) -> None:
        self.opened = RuleGate([Rule(set={name: 0.0 for name in names if name not in outputs_above})])
        self.opened.attach(names, outputs_above, spaces)
        self.names = sorted(names)  # of the networks, whatever the priorities
        self.columns = np.array([self.names.index(name) for name in names])
        self.networks = GateNetworks(
            len(names), Spaces(parts=reading(spaces, self.inputs), actions=1), self.hidden, rng
        )
        self.mean, self.deviation = np.zeros(len(names), np.float32), np.ones(len(names), np.float32)
        self.weights = self.networks.stack.weights | {"stakes.mean": self.mean, "stakes.deviation": self.deviation}

    def __call__(self, above: Array, obs: Observation) -> Array:
        xp = namespace(above)
        z = (self.networks(obs, above)[..., 0] - xp.asarray(self.mean)) / xp.asarray(self.deviation)
        return self.opened(above, obs) + (0.5 - 0.5 * xp.tanh(0.5 * z))[:, xp.asarray(self.columns)]
