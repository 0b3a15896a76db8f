"""Thresholds by rules, which are data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmodrl.abam.gates import Gate, require_known, threshold_row
from hmodrl.arrays import Array, Observation, namespace
from hmodrl.errors import UserError, choices
from hmodrl.objectives.reach import Match, Values
from hmodrl.schema import Configured, Settings
from hmodrl.settings import Threshold
from hmodrl.spaces import Spaces


class Rule(Settings):
    """When the output above is `output` and the observation has the values `obs`, set these thresholds."""

    output: str | None = None
    obs: Values = {}  # noqa: RUF012  pydantic copies it
    set: dict[str, Threshold]


@dataclass
class RuleGate(Configured, Gate):
    """Opens the module that the layer above names, and then applies rules.

    Args:
        rules: Each is `{"output": …, "obs": {part: value}, "set": {module: threshold}}`, applied in order.
        default: The threshold from which every module starts.
        chosen: That of the module which the output above names.
    """

    rules: Sequence[Rule] = ()
    default: Threshold = "closed"
    chosen: Threshold = 0.0

    def attach(self, names: list[str], outputs_above: list[str], spaces: Spaces) -> None:
        outputs, default = outputs_above or [""], self.default
        self.table = np.array([threshold_row(names, {output: self.chosen}, default) for output in outputs])
        self._rows = []
        for rule in self.rules:
            require_known(rule.set, [*names, *outputs_above])  # an output's module may have been removed
            if rule.output is not None and rule.output not in outputs_above:
                known = choices(rule.output, outputs_above)
                raise UserError(f"the layer above has no output {rule.output!r}. {known}")
            sets = np.outer([rule.output in (None, output) for output in outputs], [n in rule.set for n in names])
            match = Match(spaces, rule.obs) if rule.obs else None
            self._rows.append((sets, match, threshold_row(names, rule.set, default)))

    def __call__(self, above: Array, obs: Observation) -> Array:
        xp = namespace(above)
        thresholds = xp.asarray(self.table)[above]
        for sets, match, row in self._rows:
            applies = xp.asarray(sets)[above]
            if match is not None:
                applies = applies & match(obs)[:, None]
            thresholds = xp.where(applies, xp.asarray(row), thresholds)
        return thresholds
