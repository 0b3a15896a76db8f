"""Deep Q-learning of a layer with blends: modules that are paid a weighting of the reward, which training moves."""

import re
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hmodrl import schema, settings
from hmodrl.data.replay import REWARD
from hmodrl.dqn.trainer import DqnTrainer
from hmodrl.hierarchy.layer import Member
from hmodrl.hierarchy.trainer import Job
from hmodrl.objectives.preference import as_floors, as_weights
from hmodrl.objectives.reward import RewardObjective
from hmodrl.settings import Share
from hmodrl.tradeoffs.check import CheckTrainer, offer, play
from hmodrl.tradeoffs.corners import Corners
from hmodrl.tradeoffs.limits import best_mixture
from hmodrl.tradeoffs.measures import horizon
from hmodrl.tradeoffs.novelty import novelty
from hmodrl.tradeoffs.preferences import alone, is_preference, unchecked, weighting

ROUNDS = (0.4, 0.55, 0.7)  # the progress at which blends are aimed anew
ROUND_SHARE = 0.025  # of the budget, at most, for the episodes of one round
RECOUNTS = 100  # of novelty, were it to go on for the whole budget
LAG = 0.05  # of the range of returns. A blend that is further behind at its own weighting starts again from the best
NO_GAIN = 1e-3  # of the range of returns


class BlendsTrainer(DqnTrainer):
    """At first the share `scouts` of the blends are paid for novelty alone, and so lead the others to far rewards.

    In each round, the other modules play a few episodes. Some scouts, and the blends that add least, are then aimed at
    the weightings that could gain most, and go on from a module that is good there. The first blend is never aimed.
    """

    keeps_best = False  # the best checkpoint for one preference is not the best for all

    check_stage = staticmethod(CheckTrainer.check_stage)

    def __init__(self, job: Job, scouts: Share = 0.5, cut: bool = False) -> None:
        """With `cut`, an episode stops once its discount is negligible, which suits returns that are discounted."""
        gamma = max(member.settings.gamma or 0.0 for member in job.members)
        if cut and gamma < 1 and (limit := horizon(gamma, job.steps)) < (job.task.time_limit or job.steps):
            job = replace(job, task=replace(job.task, config=job.task.config.model_copy(update={"max_steps": limit})))
        job.layer.mixture = job.layer.checked = None
        super().__init__(job)
        self.components = max(job.task.spaces.rewards, 1)
        blends = [m for m in self.collector.members if re.fullmatch(r"blend\d+", m.name) and _weights(m) is not None]
        self.blends = sorted(blends, key=lambda member: int(member.name[5:]))
        has_time = job.start <= job.steps * (1 - ROUNDS[0])  # a small further budget only refines what there is
        self.rounds = ROUNDS if has_time and len(self.blends) > 1 else ()
        self.scouts = self.blends[:0:-1][: round(scouts * len(self.blends))]
        if job.preference is not None and self.blends:  # the first blend is the preference, and a third lie near it
            own = as_weights(job.preference, job.task.spaces)
            self._set_weights(self.blends[0], own / own.sum())
            for blend in self.blends[1:][: len(self.blends) // 3]:
                tilted = own * (_weights(blend) + 1 / self.components)
                self._set_weights(blend, tilted / tilted.sum())

    @property
    def _progress(self) -> float:
        return (self.steps - self.job.start) / (self.job.steps - self.job.start)

    def step(self) -> None:
        before, out = self._progress, self._scouts_out()
        for scout in out:
            cast(RewardObjective, scout.objective).scale = 0.0  # a new row pays nothing until it has been counted
        super().step()
        if out and int(before * RECOUNTS) < int(self._progress * RECOUNTS):
            bonus = novelty(self.collector.replay)
            for scout in out:
                self._pay(scout, bonus)
        if any(before < mark <= self._progress for mark in self.rounds):
            self._aim(out, out[len(self._scouts_out()) :])

    def _scouts_out(self) -> list[Member]:
        """An equal share of them comes back in each round."""
        return self.scouts[: len(self.scouts) * sum(self._progress < mark for mark in self.rounds) // len(ROUNDS)]

    def _aim(self, scouts: list[Member], back: list[Member]) -> None:
        """Of the `scouts` that were out, those that are `back` need a weighting."""
        super().publish()
        layer, out = self.job.layer, {scout.name for scout in scouts}
        judged = [m for m in layer.members if m.name not in out and m.settings.threshold != "closed"]
        judged = [m for m in judged if is_preference(weighting(m, self.components))]
        if not self.updates or (returns := self._measure(judged)) is None:
            for scout in back:
                self._move(scout, _weights(scout), self.blends[0])
            return
        plain, discounted = returns
        corners = Corners(np.array([weighting(member, self.components) for member in judged]), discounted)
        moves = self._moves(back, judged, corners, self._wanted(plain))
        staying = [index for index, member in enumerate(judged) if member.name not in moves]
        for name, weights in moves.items():
            donor = judged[corners.donor(weights, staying, LAG)].name if staying else name
            self._move(layer.member(name), weights, layer.member(donor))

    def _moves(
        self, scouts: list[Member], judged: list[Member], corners: Corners, wanted: list[np.ndarray]
    ) -> dict[str, np.ndarray]:
        """The blends that are to start again, each with its weighting. The `wanted` ones are given out first."""
        places = {member.name: index for index, member in enumerate(judged)}
        movable = {places[member.name] for member in self.blends[1:] if member.name in places}
        free, gone, moves = list(scouts), set[int](), {}
        for _ in range(max(len(scouts), len(self.blends) // 3)):
            weights, gap = (wanted.pop(), np.inf) if wanted else corners.widest()
            if free:
                member = free.pop()
                if gap < NO_GAIN:  # spread by the returns' ranges, it breaks ties in another way than those there are
                    weights = corners.outward(_weights(member))
            else:
                losses = {index: corners.loss(index, gone) for index in sorted(movable - gone)}
                if not losses or gap < 2 * min(losses.values()) + NO_GAIN:
                    break
                gone.add(index := min(losses, key=losses.__getitem__))
                member = judged[index]
            corners.take(weights)
            moves[member.name] = weights
        lagging = [m for m in self.blends if m.name in places and corners.lag(places[m.name]) > LAG]
        return {member.name: _weights(member) for member in lagging} | moves

    def _wanted(self, returns: np.ndarray) -> list[np.ndarray]:
        """The preference, with the price of any floors added, unless a blend has that weighting."""
        spaces = self.job.task.spaces
        weights, floors = as_weights(self.job.preference, spaces), as_floors(self.job.at_least, spaces)
        priced = best_mixture(returns, np.zeros_like(returns), weights, floors).weights.clip(0)
        priced /= priced.sum()
        return [] if any(np.allclose(priced, _weights(blend)) for blend in self.blends) else [priced]

    def _measure(self, members: list[Member]) -> np.ndarray | None:
        """Mean returns `[2, members, components]`, plain and discounted, on the same episodes. None if too dear."""
        job, gamma = self.job, self.blends[0].settings.gamma or 0.0
        budget = min(int(ROUND_SHARE * job.steps), job.steps - self.steps)
        cap = horizon(gamma, job.task.time_limit or job.steps)
        found: list[list] = []
        seed, spent = (self.steps,), 0
        while len(found) < 4 and spent <= budget:
            spent, played = 0, []
            for member in members:
                scores = play(job, alone(member.name), 1, (*seed, len(found)), cap, gamma, budget)
                self.steps, budget, spent = self.steps + scores.steps, budget - scores.steps, spent + scores.steps
                if not len(scores.returns):
                    return np.mean(found, 0).swapaxes(0, 1) if found else None
                played.append([scores.returns[0], scores.discounted[0]])
            found.append(played)
            if not played or (len(found) == 2 and np.array_equal(found[0], found[1])):
                break
        return np.mean(found, 0).swapaxes(0, 1) if members else None

    def _move(self, member: Member, weights: np.ndarray, donor: Member) -> None:
        self._set_weights(member, weights)
        self._pay(member)
        learner = next(one for one in self.learners if any(m is member for m in one.members))
        if getattr(donor.module, "network", None) == learner.stack.network:
            learner.start_from(member, donor)

    def _set_weights(self, member: Member, weights: np.ndarray) -> None:
        member.objective = RewardObjective(self.job.task.spaces, weights=weights.tolist())
        objective = schema.parse(settings.Objective, {"weights": weights.tolist()})
        member.settings = member.settings.model_copy(update={"objective": objective})

    def _pay(self, member: Member, rewards: np.ndarray | None = None) -> None:
        """Rewrite what every row of the replay buffer pays a module: `rewards`, or else its weighting."""
        if rewards is None:
            rewards = self.collector.replay.rewards[: len(self.collector.replay)] @ _weights(member)
        column = [one.name for one in self.collector.members].index(member.name)
        self.collector.replay.outcomes[: len(rewards), REWARD, column] = rewards
        self.replay.resend("outcomes")

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"blends": [_weights(member).tolist() for member in self.blends]}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        is_new_budget = self.steps == self.job.start
        for member, weights in zip(self.blends, state["blends"], strict=True):
            if not (is_new_budget and member is self.blends[0]):  # the preference may have changed since
                self._set_weights(member, np.array(weights))
            if is_new_budget:  # learning may have been stopped with scouts out
                self._pay(member)

    def finish(self) -> dict[str, Any]:
        if not self.blends:
            return super().finish()
        where = f"layers.{self.job.layer.name}.modules"
        chosen = {f"{where}.{m.name}.objective": m.settings.objective.model_dump() for m in self.blends}
        return super().finish() | {"chosen": chosen | self._offer()["chosen"]}

    def publish(self) -> None:
        super().publish()
        if self.blends:
            self._offer()

    def _offer(self) -> dict[str, Any]:
        """Until a check has played them, a preference goes by the modules' weightings."""
        out = {scout.name for scout in self._scouts_out()}
        policies = [
            policy for policy in unchecked(self.job.layer, self.job.task.spaces) if not out & policy["modules"].keys()
        ]
        return offer(replace(self.job, at_least=None), policies)


def _weights(member: Member) -> Any:
    weights = member.objective.weights if isinstance(member.objective, RewardObjective) else None
    return np.array(weights) if isinstance(weights, list) else None
