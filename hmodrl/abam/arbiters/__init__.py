"""An arbiter looks at what a layer's modules want, and picks the layer's output."""

from typing import NamedTuple, Protocol

from hmodrl.arrays import Array, State, largest, namespace

FORBIDDEN = -1e30  # the value of a masked action: finite, so that differences stay numbers


class Bids(NamedTuple):
    """Modules are in order of priority, so the first among equals wins."""

    values: Array  # [envs, modules, actions], each in its objective's own units
    weights: Array  # [modules, 1]: each module's say
    spreads: Array  # [modules, 1]: the usual gap between its best and worst values, above 0
    thresholds: Array  # [envs, modules]: shares of the accumulator's ceiling, infinite when closed
    mask: Array | None  # [envs, actions]: the actions allowed
    reached: Array | None  # [envs]: the objective in control, here or below, has just been reached

    @property
    def is_open(self) -> Array:
        """`[envs, modules]`"""
        return self.thresholds <= 1

    def advantages(self) -> Array:
        """Values `[envs, modules, actions]` in units of spread over weight, with each module's best allowed at 0."""
        q = self.allowed(self.values * (self.weights / self.spreads))
        return q - largest(q)

    def allowed(self, values: Array) -> Array:
        """`values` `[envs, modules, actions]`, with the masked actions made worst."""
        return values if self.mask is None else namespace(values).where(self.mask[:, None], values, FORBIDDEN)


class Verdict(NamedTuple):
    output: Array  # [envs]
    winner: Array  # [envs]: the module in control
    accumulators: Array | None = None  # [envs, modules], as shares of the ceiling
    fired: Array | None = None  # [envs, modules]


class Arbiter(Protocol):
    @property
    def needs_reached(self) -> bool:
        """Optional: true if it reads `bids.reached`."""
        return False

    def __call__(self, bids: Bids, state: State, first: Array) -> tuple[Verdict, State]: ...
