"""Decision values (Tajmajer, 2018, arXiv:1704.06676): a vote, weighted by how much is at stake for each module."""

from dataclasses import dataclass

from hmodrl.abam.arbiters import Arbiter, Bids, Verdict
from hmodrl.abam.arbiters.sum import vote
from hmodrl.arrays import Array, State, largest, namespace
from hmodrl.schema import Configured


@dataclass
class DecisionValuesArbiter(Configured, Arbiter):
    """Each module's values are scaled to span 0…1. Its decision value is 1 − its threshold, as set by the gate."""

    def __call__(self, bids: Bids, state: State, first: Array) -> tuple[Verdict, State]:
        xp = namespace(first)
        span = largest(bids.allowed(bids.values)) + largest(bids.allowed(-bids.values))
        decision_values = xp.where(bids.is_open, 1 - bids.thresholds, 0.0)[..., None]
        below_best = bids.values - largest(bids.allowed(bids.values))
        return vote(bids, below_best / xp.where(span > 0, span, 1.0) * bids.weights * decision_values), None
