"""Trains a planner over frozen modules: it walks the legs between nearby landmarks, and then thinks."""

import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hmodrl.hierarchy.trainer import Job
from hmodrl.rgoal import kernels
from hmodrl.rgoal.driver import Driver, only_member
from hmodrl.rgoal.picture import save_plan
from hmodrl.rgoal.planner import NONE, PlannerModule, plan
from hmodrl.rgoal.table import NO_ROUTE
from hmodrl.settings import Count
from hmodrl.storage import fill


class PlannerTrainer(Driver):
    """From each landmark, the legs to its `neighbours` nearest are walked `repeats` times, or until the budget ends.

    Each stage measures afresh. A leg costs all that its tries cost, divided by those that arrived.
    """

    def __init__(self, job: Job, neighbours: Count = 6, repeats: Count = 1) -> None:
        self.member = only_member(job, "planner")
        self.planner = cast(PlannerModule, self.member.module)
        self.neighbours, self.repeats = neighbours, repeats
        count = len(self.planner.marks)
        self.seen = {
            "wanted": np.zeros((count, count), bool),
            "met": np.zeros(count, bool),
            "tries": np.zeros((count, count), np.int64),
            "spent": np.zeros((count, count)),
            "arrived": np.zeros((count, count, count), np.int32),  # [source, subgoal, landmark met]
        }
        self.leg: list[Any] = []  # the source, the subgoal and the reward so far

        scout = copy.copy(self.planner)
        scout.probe, scout.table = self._least_tried, self.planner.think(blocked=True)
        upper = replace(job.layer, members=[replace(self.member, module=scout)], banks=[])
        names = [layer.name for layer in job.hierarchy.layers]
        super().__init__(job, self.member, [upper, *job.hierarchy.layers[names.index(upper.name) + 1 :]])

    def _least_tried(self, here: int, costs: np.ndarray) -> int:
        seen = self.seen
        if not seen["met"][here]:
            nearest = np.argsort(costs, kind="stable")
            seen["met"][here], seen["wanted"][here, nearest[nearest != here][: self.neighbours]] = True, True
        options = np.flatnonzero(seen["wanted"][here])
        if not len(options):
            return here
        unfinished = (seen["wanted"] & (seen["tries"] < self.repeats)).any(1) | ~seen["met"]
        if not unfinished[here] and (leg := self._towards(unfinished, here)) is not None:
            return leg
        return options[np.argmin(seen["tries"][here, options] + self.rng.random(len(options)))]

    def _towards(self, wanted: np.ndarray, here: int) -> int | None:
        """The first leg to the nearest of the `wanted` landmarks, going by the legs that have never failed."""
        arrivals, rewards = self._legs()
        reliable = self.seen["arrived"].max(2) == self.seen["tries"]
        table = plan(np.where(reliable, arrivals, NONE), rewards)
        values = np.where(wanted, table.M[here].max(1), NO_ROUTE)
        goal = int(values.argmax())
        return kernels.decide(table, here, goal, goal, self.rng)[0] if values[goal] > NO_ROUTE / 2 else None

    def _legs(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each leg most often arrives, and its reward for each arrival."""
        successes = self.seen["arrived"].sum(2)
        arrivals = np.where(successes > 0, self.seen["arrived"].argmax(2), NONE)
        return arrivals, np.minimum(self.seen["spent"], 0) / successes.clip(1)

    @property
    def done(self) -> bool:
        seen = self.seen
        return super().done or bool(seen["met"].all() and (seen["tries"][seen["wanted"]] >= self.repeats).all())

    def step(self) -> None:
        if self.envs.first[0]:
            self.leg = []
        step = self.advance()
        now = step.next_state[self.job.layer.name]["banks"][0]
        if now["decided"][0]:
            self._close_leg(NONE)  # had it arrived, it would be closed already
            if now["source"][0] != NONE:
                self.leg = [int(now["source"][0]), int(now["subgoal"][0]), 0.0]
        if self.leg:
            self.leg[2] += float(step.transition.reward.sum())
            (met,) = self.planner.marks.at(step.transition.next_obs[self.planner.underfoot])
            if met not in (NONE, self.leg[0]):
                self._close_leg(met)

    def _close_leg(self, met: int) -> None:
        if self.leg:
            (source, subgoal, reward), self.leg = self.leg, []
            self.seen["tries"][source, subgoal] += 1
            self.seen["spent"][source, subgoal] += reward
            self.seen["arrived"][source, subgoal, met] += met != NONE
            self.updates += 1

    def publish(self) -> None:
        planner = self.planner
        planner.arrivals[:], planner.rewards[:] = self._legs()
        planner.table.M[:] = planner.think().M

    def metrics(self) -> dict[str, float]:
        tries, wanted = self.seen["tries"], self.seen["wanted"]
        return super().metrics() | {
            f"{self.tag}/tried": float((tries > 0).sum() / max(wanted.sum(), 1)),
            f"{self.tag}/success": float(self.seen["arrived"].sum() / max(tries.sum(), 1)),
        }

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return super().get_state() | {"seen": self.seen, "leg": self.leg}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        fill(self.seen, state["seen"], "The checkpoint")
        self.leg = state["leg"]

    def finish(self) -> dict[str, Any]:
        self.publish()
        save_plan(self.job, self.member)
        return {"routes_known": float((self.planner.table.M.max(2) > NO_ROUTE / 2).mean())}
