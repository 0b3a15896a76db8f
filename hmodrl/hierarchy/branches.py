"""Arbitration among actions that have too many combinations to list (Tavakoli et al., 2018).

The arbiter chooses from a short list: the action that each module likes best, and those that the open modules like
best together, in units of spread and in their own units.
"""

from hmodrl.abam.arbiters import Bids
from hmodrl.arrays import Array, count_to, floats, largest, namespace
from hmodrl.spaces import by_branch


def shortlist(bids: Bids, branches: tuple[int, ...]) -> tuple[Array, Bids]:
    """The candidates `[envs, candidates, branches]`, and the bids with a value for each of them.

    A candidate's value is the module's best, less what it gives up in each branch.
    """
    xp, values = namespace(bids.values), by_branch(bids.allowed(bids.values), branches)
    best = largest(values)
    advantages, say = values - best, bids.weights * bids.is_open[..., None]
    together = [(advantages * (weights + 1e-9)[..., None]).sum(1)[:, None] for weights in (say / bids.spreads, say)]
    candidates = xp.concatenate([advantages, *together], 1).argmax(3)
    chosen = floats(candidates[..., None] == count_to(max(branches), candidates))
    worth = best.mean(2) + xp.einsum("embk,ecbk->emc", advantages, chosen)
    return candidates, bids._replace(values=worth, mask=None)
