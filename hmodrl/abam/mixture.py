"""Acts by policies that were checked: one, or one of a few that is drawn for each episode."""

import random
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hmodrl.abam.arbiters import Arbiter, Bids, Verdict
from hmodrl.arrays import Array, State, choose, namespace
from hmodrl.errors import UserError

GOLDEN = (5**0.5 - 1) / 2  # steps of this size round a circle cover it as evenly as any can


class Policy(NamedTuple):
    """One way for a layer to act. Its arrays are in the layer's order of modules."""

    key: str
    thresholds: np.ndarray  # [modules]
    weights: np.ndarray  # [modules, 1]
    order: np.ndarray  # [modules], by the policy's own priorities
    arbiter: Arbiter | None  # None for the layer's

    def arbitrate(self, arbiter: Arbiter, bids: Bids, state: State, first: Array) -> tuple[Verdict, State]:
        xp = namespace(first)
        order, back = xp.asarray(self.order), xp.asarray(np.argsort(self.order))
        ranked = bids._replace(
            values=bids.values[:, order],
            weights=(bids.weights * xp.asarray(self.weights))[order],
            spreads=bids.spreads[order],
            thresholds=bids.thresholds[:, order],
        )
        (output, winner, *each), state = (self.arbiter or arbiter)(ranked, state, first)
        return Verdict(output, order[winner], *(None if x is None else x[:, back] for x in each)), state


class Mixture:
    """Takes the place of a layer's gate and arbiter. `shares` are those of the episodes that each policy plays.

    An episode's lot lies from 0 to 1. The first is random, and the others are spread evenly from it, over the batch
    and over time. So even a few episodes keep close to the shares.
    """

    def __init__(self, policies: list[Policy], shares: list[float]) -> None:
        self.policies, self._bounds = policies, np.cumsum(shares)[:-1]
        self._table = np.array([policy.thresholds for policy in policies])
        self._lot: float | None = None

    def draw(self, lots: Array | None, first: Array) -> Array | None:
        """Each environment's lot, `[envs]`, given the last ones. One policy needs none."""
        if len(self.policies) == 1:
            return None
        if not isinstance(first, np.ndarray):
            raise UserError("at_least draws a policy for each episode. Export each by its own preference.")
        if lots is None:  # a caller may drop the state at each episode's end, so the steps round the circle go on here
            self._lot = random.random() if self._lot is None else self._lot + GOLDEN
            return (self._lot + np.arange(len(first)) / len(first)) % 1
        return (lots + GOLDEN * first) % 1

    def thresholds(self, lots: Array | None, first: Array) -> Array:
        """`[envs, modules]`"""
        xp = namespace(first)
        return xp.asarray(self._table)[xp.zeros(first.shape, dtype=xp.int64) if lots is None else self.drawn(lots)]

    def arbiter(self, own: Arbiter, lots: Array | None) -> Any:
        """What arbitrates at this step. `own` is the layer's."""
        return partial(self._arbitrate, own, lots)

    def _arbitrate(
        self, arbiter: Arbiter, lots: Array | None, bids: Bids, state: State, first: Array
    ) -> tuple[Verdict, State]:
        """A policy that is new in the middle of an episode starts with empty accumulators."""
        verdicts, states = [], {}
        for policy in self.policies:
            verdict, states[policy.key] = policy.arbitrate(arbiter, bids, (state or {}).get(policy.key), first)
            verdicts.append(verdict)
        if lots is None:
            return verdicts[0], states
        empty = np.zeros_like(bids.thresholds)
        whole = [v._replace(accumulators=empty, fired=empty > 0) if v.fired is None else v for v in verdicts]
        fields, drawn = list(whole[0]), self.drawn(lots)
        for index, verdict in enumerate(whole):
            fields = [choose(drawn == index, new, old) for new, old in zip(verdict, fields, strict=True)]
        return Verdict(*fields), states

    def drawn(self, lots: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._bounds, lots, "right")
