"""The ABAM Connection (Takiguchi, Osawa and Imai, 2018)."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat

from hmodrl.abam.arbiters import Arbiter, Bids, Verdict
from hmodrl.abam.evidence import proposals, regret, selection_probability
from hmodrl.arrays import Array, State, count_to, floats, largest, namespace, pick, seldom
from hmodrl.schema import Configured
from hmodrl.settings import Positive


@dataclass
class AbamArbiter(Configured, Arbiter):
    """Each module gathers evidence p in an accumulator, A ← λ·A + p, and fires when that passes its threshold.

    Among those that fire, the largest margin wins.

    Args:
        decay: λ.
        evidence: What p is: the probability of the module's own choice, that of each output, or what the module
            loses if a rival acts.
        temperature: Of the softmax behind those probabilities, in units of the module's spread of values.
        fallback: Who acts when none fires: the open module of highest priority, or the last winner.
        reset: What empties an accumulator besides a new episode: its firing, the objective in control being reached,
            or a change of the thresholds by the gate.
        indifference: Among its actions this near its best, the winner takes the one that the others like best.
    """

    decay: Annotated[float, Field(ge=0, lt=1)] = 0.0
    evidence: Literal["confidence", "per_output", "regret"] = "confidence"
    temperature: Positive = 0.25
    fallback: Literal["priority", "incumbent"] = "priority"
    reset: Literal["episode", "fire", "reach", "gate"] = "episode"
    indifference: NonNegativeFloat = 0.005

    @property
    def needs_reached(self) -> bool:
        return self.reset == "reach"

    def __call__(self, bids: Bids, state: State, first: Array) -> tuple[Verdict, State]:
        xp = namespace(bids.values)
        q, is_open = bids.advantages(), bids.is_open
        proposed = proposals(q, is_open, self.indifference)
        p = self._evidence(q, proposed, is_open)

        restart = first | bids.reached if self.reset == "reach" else first
        if self.reset == "gate" and state and "thresholds" in state:
            restart = restart | (bids.thresholds != state["thresholds"]).any(1)
        A = xp.zeros_like(p) if state is None else seldom(restart, 0.0, state["accumulators"])
        A = self.decay * A + p

        share = largest(A)[..., 0] * (1 - self.decay)
        margin = share - bids.thresholds
        fired = margin > 0
        winner = self._winner(margin, fired, is_open, state, first)

        if self.evidence == "per_output":
            proposed = bids.allowed(A).argmax(2)
        if self.reset == "fire":
            A = xp.where(fired[..., None], 0.0, A)
        kept = {"accumulators": A, "winner": winner} | ({"thresholds": bids.thresholds} if self.reset == "gate" else {})
        return Verdict(pick(proposed, winner), winner, share, fired), kept

    def _winner(self, margin: Array, fired: Array, is_open: Array, state: State, first: Array) -> Array:
        if margin.shape[1] == 1:
            return margin.argmax(1)
        fallback = floats(is_open)
        if self.fallback == "incumbent" and state is not None:
            fallback = fallback * (
                1 + ((count_to(margin.shape[1], margin) == state["winner"][:, None]) & ~first[:, None])
            )
        return namespace(margin).where(fired.any(1)[:, None], margin, fallback).argmax(1)

    def _evidence(self, q: Array, proposed: Array, is_open: Array) -> Array:
        """p for each accumulator: `[envs, modules, 1]`, or one for each output."""
        if self.evidence == "regret":
            return regret(q, proposed, is_open)[..., None]
        probabilities = selection_probability(q, self.temperature)
        return probabilities if self.evidence == "per_output" else largest(probabilities)
