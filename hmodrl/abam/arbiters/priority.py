"""Strict priority: the first open module acts."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat

from hmodrl.abam.arbiters import FORBIDDEN, Arbiter, Bids, Verdict
from hmodrl.arrays import Array, State, floats, largest, namespace, pick, zeros
from hmodrl.schema import Configured


@dataclass
class PriorityArbiter(Configured, Arbiter):
    """With `indifference`, the order is lexicographic: each open module in turn keeps the actions within that much
    of the best that are left, and the last one chooses.
    """

    indifference: NonNegativeFloat | None = None

    def __call__(self, bids: Bids, state: State, first: Array) -> tuple[Verdict, State]:
        if bids.values.shape[1] == 1:  # module 0 always wins, and every step of a flat agent comes this way
            output = bids.allowed(bids.values)[:, 0].argmax(1)
            return Verdict(output, zeros(output)), None
        is_open = bids.is_open
        winner = floats(is_open).argmax(1)
        if self.indifference is None:
            return Verdict(pick(bids.allowed(bids.values).argmax(2), winner), winner), None
        xp, q = namespace(first), bids.advantages()
        left = pick(q, winner)
        for index in range(q.shape[1]):
            narrowed = xp.where(left >= largest(left) - self.indifference, q[:, index], FORBIDDEN)
            left = xp.where(is_open[:, index, None], narrowed, left)
        return Verdict(left.argmax(1), winner), None
