"""Summed Q, or greatest mass: the action that the open modules like best together."""

from dataclasses import dataclass

from hmodrl.abam.arbiters import FORBIDDEN, Arbiter, Bids, Verdict
from hmodrl.arrays import Array, State, namespace, pick
from hmodrl.schema import Configured


@dataclass
class SumArbiter(Configured, Arbiter):
    """Without `normalize`, values are added in their objectives' own units, so the size of a reward matters."""

    normalize: bool = True

    def __call__(self, bids: Bids, state: State, first: Array) -> tuple[Verdict, State]:
        return vote(bids, bids.values * (bids.weights / bids.spreads if self.normalize else bids.weights)), None


def vote(bids: Bids, votes: Array) -> Verdict:
    """Add the open modules' `votes` `[envs, modules, actions]`. The winner is the one most in favour of the result."""
    is_open = bids.is_open
    votes = (votes - votes.mean(2, keepdims=True)) * is_open[..., None]
    output = bids.allowed(votes.sum(1, keepdims=True))[:, 0].argmax(1)
    favour = pick(votes.swapaxes(1, 2), output)
    return Verdict(output, namespace(votes).where(is_open, favour, FORBIDDEN).argmax(1))
