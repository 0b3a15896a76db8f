"""The same thresholds at every step. A module's own `threshold` takes the place of the default."""

from dataclasses import dataclass

from hmodrl.abam.gates import Gate, threshold_row
from hmodrl.arrays import Array, Observation, namespace
from hmodrl.schema import Configured
from hmodrl.settings import Threshold


@dataclass
class FixedGate(Configured, Gate):
    """Gives every module the threshold `default`: a share of its accumulator's ceiling, or "closed"."""

    default: Threshold = 0.0

    def attach(self, names: list[str], outputs_above: list[str]) -> None:
        self.table = threshold_row(names, {}, self.default)[None].repeat(max(len(outputs_above), 1), 0)

    def __call__(self, above: Array, obs: Observation) -> Array:
        return namespace(above).asarray(self.table)[above]
