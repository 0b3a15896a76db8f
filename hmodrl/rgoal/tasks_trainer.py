"""Trains a skill for each event, and the tabular model of the planner above them, from the same steps."""

import logging
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hmodrl.data.collector import Collector
from hmodrl.data.explore import Explorer, LayerBehaviour
from hmodrl.data.replay import NEXT
from hmodrl.dqn.device import require_device, require_room_to_learn
from hmodrl.dqn.trainer import QLearning, layer_collector
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.layer import Member
from hmodrl.hierarchy.rollout import Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.rgoal.driver import planner_above
from hmodrl.rgoal.places import UNKNOWN, coded, located
from hmodrl.rgoal.survey import no_model, steps_in, survey
from hmodrl.rgoal.tasks import TasksModule
from hmodrl.rgoal.think import CHOICE, COUNT, GIVE_UP, SOURCE, costs_to, graph_of, no_progress, option_costs
from hmodrl.spaces import MASK
from hmodrl.vector.batch import Envs

ROWS = 1_000_000  # the replay's default size, since the model is all that the replay holds
SEEKING, TURN = 0.8, 500  # the share of turns that seek out untried moves, and the most steps in a turn
FAMILIARITY = 30.0  # a move that has been tried e times as often must be this many steps nearer
FRESH, GROWTH = 200, 1.08  # the model is made again after this many steps, and once the replay has grown so much
RETHINK = 8  # steps of the batch of environments
SAMPLED = 200  # occurrences of an event, for the cost of the legs that start there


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
            self.due = replay.written + max(FRESH, int((GROWTH - 1) * len(replay)))
            self._take(survey(replay, planner.spaces.parts, _bits(collector, planner), planner.actions))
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
            seen = {key[4:]: array[: len(replay)] for key, array in replay.arrays.items() if key.startswith("obs.")}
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
        self.tries[:], self.seeks[:], self.steps, self.due = own["tries"], own["seeks"], own["steps"], own["due"]
        self.costs = np.array(own["costs"], float).reshape(1, len(self.tries) + 1 if own["costs"].size else 0)


def _bits(collector: Collector, planner: TasksModule) -> list[int]:
    return [collector.events[name] for name in planner.events]


class TasksTrainer(QLearning):
    keeps_best = False  # the environment's reward says nothing of the skills

    def __init__(self, job: Job) -> None:
        self.member: Member = planner_above(job, TasksModule)
        self.planner = cast(TasksModule, self.member.module)
        (collector, banks), rng = _collector(job), np.random.default_rng(job.seed)
        job = replace(job, settings=job.settings.model_copy(update={"control": "turns"}))
        super().__init__(
            job, collector, Seeking(job, Envs(job.task, job.envs, job.seed), banks, rng, self.planner), rng
        )

    @staticmethod
    def check(job: Job) -> None:
        require_device(job.device)
        require_room_to_learn(_collector(job)[0], job)

    def publish(self) -> None:
        super().publish()
        planner, replay = self.planner, self.collector.replay
        if not self.member.settings.frozen:
            model = survey(replay, planner.spaces.parts, _bits(self.collector, planner), planner.actions)
            planner.set_weights(model | self._legs())

    def _legs(self) -> dict[str, np.ndarray]:
        """From each event to each: what the second's skill expects, where the first has happened."""
        planner, replay, count = self.planner, self.collector.replay, len(self.planner.events)
        rows, labels, terminated = steps_in(replay, _bits(self.collector, planner))
        arrivals, costs = [], []
        for event in range(count):
            if len(hits := np.flatnonzero(labels >> event & 1)):
                at = replay.links[rows[hits[:: len(hits) // SAMPLED + 1]], NEXT]
                obs = {key[4:]: array[at] for key, array in replay.arrays.items() if key.startswith("obs.")}
                costs.append(planner.skill_costs(obs, None, np.ones(len(at), bool))[0].min(2).mean(0))
                target = count if terminated[hits].all() else event
                arrivals.append((event, target, np.bitwise_and.reduce(labels[hits])))
        seen = [event for event, *_ in arrivals]
        legs = np.array([(source, *arrival, 1) for source in seen for arrival in arrivals], np.int64).reshape(-1, 5)
        return {"legs": legs, "leg_costs": np.reshape(costs, (-1, count))[:, seen].ravel()}

    def metrics(self) -> dict[str, float]:
        behaviour: Any = self.behaviour
        above: Any = self.job.hierarchy.above(self.job.layer)
        tag, tries = f"modules/{above.name}/{self.member.name}", behaviour.tries
        found = {f"{tag}/places": float(len(tries)), f"{tag}/tried": float((tries > 0).sum() / max(tries.size, 1))}
        return super().metrics() | found

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return super().get_state()

    def finish(self) -> dict[str, Any]:
        self.publish()
        planner, keys = self.planner, sorted(map(str, self.collector.info_keys))
        _, labels, _ = steps_in(self.collector.replay, _bits(self.collector, planner))
        counts = {name: int((labels >> bit & 1).sum()) for bit, name in enumerate(planner.events)}
        for name in (name for name, count in counts.items() if not count):
            hint = "" if name in keys else f" `info` never had that key. {choices(name, keys)}"
            logging.getLogger(__name__).warning("The event %s never happened in training.%s", name, hint)
        found = {"events_seen": counts, "places": len(planner.weights["places"])}
        return found | ({"refused": reason} if planner.task and (reason := planner.obstacle(planner.plan)) else {})


def _collector(job: Job) -> tuple[Collector, list[int]]:
    planner: Any = planner_above(job, TasksModule).module
    collector, banks = layer_collector(job, ROWS)
    if unread := [name for name in planner.spaces.parts if f"obs.{name}" not in collector.replay.arrays]:
        raise UserError(
            f"The planner reads {', '.join(unread)}, and no skill that learns does. Give them the same inputs."
        )
    collector.note(planner.events)
    return collector, banks
