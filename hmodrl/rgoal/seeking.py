"""Exploration by a tabular model: walk to the moves that have been tried least."""

from typing import Any

import numpy as np

from hmodrl.data.collector import Collector
from hmodrl.data.explore import Explorer, LayerBehaviour
from hmodrl.hierarchy.rollout import Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.rgoal.places import UNKNOWN, coded, located
from hmodrl.rgoal.survey import no_model, survey
from hmodrl.rgoal.tasks import TasksModule
from hmodrl.rgoal.think import CHOICE, COUNT, GIVE_UP, SOURCE, costs_to, graph_of, no_progress, option_costs
from hmodrl.spaces import MASK
from hmodrl.vector.batch import Envs

SEEKING, TURN = 0.8, 500  # the share of turns that seek out untried moves, and the most steps in a turn
FAMILIARITY = 30.0  # a move that has been tried e times as often must be this many steps nearer
FRESH, GROWTH = 200, 0.08  # the model is made again after this many steps, once the replay has grown by this share
RETHINK = 8  # steps of the batch of environments


class Seeking(LayerBehaviour):
    """In most turns it walks, by a model of the steps so far, to the moves that it has tried least.

    In the others, and wherever observations are too varied for a model, the skills take turns.
    """

    def __init__(self, job: Job, envs: Envs, banks: list[int], rng: np.random.Generator, planner: TasksModule) -> None:
        super().__init__(job, envs, banks, rng)
        self.planner, self.rng = planner, rng
        self.rollout.explore = {self.layer.name: self._explore}
        self._wanderer = Explorer(len(envs), self.layer.spaces, job.settings.max_repeat, rng)
        self.seeks, self.steps, self.due = np.zeros(len(envs), bool), 0, FRESH
        self._take(no_model(planner.spaces.parts))

    def _take(self, model: dict[str, np.ndarray]) -> None:
        self.model, moves, actions = model, model["moves"], self.planner.actions
        self.graph = graph_of(moves, len(model["places"]), actions)
        self.tries = np.zeros((len(model["places"]), actions))
        np.add.at(self.tries, (moves[:, SOURCE], moves[:, CHOICE]), moves[:, COUNT])
        self.costs = np.zeros((1, 0))

    def collect(self, collector: Collector) -> Step:
        planner, replay = self.planner, collector.replay
        if replay.written >= self.due:
            self.due = replay.written + max(FRESH, int(GROWTH * len(replay)))
            self._take(survey(collector, planner.spaces.parts, planner.events, planner.actions))
            if len(self.tries):
                self._rule_out(collector)
        if len(self.tries) and not (self.steps % RETHINK and self.costs.size):
            self.costs = costs_to(self.graph, (FAMILIARITY * np.log1p(self.tries.min(1))).clip(max=GIVE_UP))
        over = self.rollout.envs.first | (self.steps % TURN == 0)
        self.seeks, self.steps = np.where(over, self.rng.random(len(over)) < SEEKING, self.seeks), self.steps + 1
        return super().collect(collector)

    def _rule_out(self, collector: Collector) -> None:
        """A move that is always masked is not sought."""
        replay = collector.replay
        if f"obs.{MASK}" in replay.arrays:
            seen = replay.observations(slice(len(replay)))
            allowed = np.zeros(self.tries.shape, bool)
            np.logical_or.at(allowed, self._places(seen), seen[MASK])
            self.tries[~allowed] = np.inf

    def _places(self, obs: dict[str, np.ndarray]) -> np.ndarray:
        parts = [obs[name] for name in self.planner.spaces.parts]
        return located(self.model["places"], coded(parts, self.model["widths"]))

    def _explore(self, output: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        output = self.explorer(output, mask)
        if not len(self.tries):
            return output
        places, after = self._places(self.rollout.envs.obs), no_progress(self.graph)
        output = np.where(self.seeks, self._wanderer(output.copy(), mask), output)
        ties = self.rng.random((len(output), self.planner.actions)) + (0 if mask is None else ~mask * 4 * GIVE_UP)
        for env in np.flatnonzero(places != UNKNOWN).tolist():
            tries = self.tries[places[env]]
            if self.seeks[env]:
                onward = option_costs(self.graph, self.costs, after, 0, places[env], len(tries))
                here = FAMILIARITY * np.log1p(tries)
                stale = onward.min() > self.costs[0, places[env]] + 0.5  # it has arrived where the plan stops
                output[env] = ((here if stale or here.min() <= onward.min() else onward) + 0.5 * ties[env]).argmin()
            tries[output[env]] += 1
        return output

    def get_state(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("tries", "costs", "seeks", "steps", "due")}
        return super().get_state() | {"model": self.model, "seeking": own, "wanderer": self._wanderer.held}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._take({key: np.array(array) for key, array in state["model"].items()})
        self._wanderer.set_state(state["wanderer"])
        own = state["seeking"]
        self.tries[:], self.seeks[:], self.steps, self.due = (
            own["tries"],
            np.resize(own["seeks"], len(self.seeks)),
            own["steps"],
            own["due"],
        )
        self.costs = np.array(own["costs"], float).reshape(1, len(self.tries) + 1 if own["costs"].size else 0)
