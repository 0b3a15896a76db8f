"""Trains a skill for each event, and the tabular model of the planner above them, from the same steps."""

import logging
from typing import Any, cast

import numpy as np

from hmodrl.data.collector import Collector
from hmodrl.data.replay import NEXT
from hmodrl.dqn.device import require_device, require_room_to_learn
from hmodrl.dqn.trainer import DqnTrainer, QLearning, layer_collector
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.layer import Member
from hmodrl.hierarchy.trainer import Job
from hmodrl.offline.trainer import DataTrainer
from hmodrl.rgoal.driver import planner_above, planner_tag
from hmodrl.rgoal.seeking import Seeking
from hmodrl.rgoal.survey import steps_in, survey
from hmodrl.rgoal.tasks import TasksModule
from hmodrl.vector.batch import Envs

ROWS = 1_000_000  # the replay's default size, since the model is all that the replay holds
SAMPLED = 200  # occurrences of an event, for the cost of the legs that start there


class TasksTrainer(DqnTrainer):
    keeps_best = False  # the environment's reward says nothing of the skills
    from_data = "tasks_from_data"

    def __init__(self, job: Job) -> None:
        self.member = _planner(job)
        (collector, banks), rng = layer_collector(job, ROWS), np.random.default_rng(job.seed)
        self.seeking = Seeking(
            job, Envs(job.task, job.envs, job.seed), banks, rng, cast(TasksModule, self.member.module)
        )
        QLearning.__init__(self, job, collector, self.seeking, rng)
        if job.data:
            self._start_from(job.data())

    @staticmethod
    def check(job: Job) -> None:
        _planner(job)
        require_device(job.device)
        require_room_to_learn(layer_collector(job, ROWS)[0], job)

    def publish(self) -> None:
        super().publish()
        _teach(self.member, self.collector)

    def metrics(self) -> dict[str, float]:
        tag, tries = planner_tag(self.job, self.member), self.seeking.tries
        found = {f"{tag}/places": float(len(tries)), f"{tag}/tried": float((tries > 0).sum() / max(tries.size, 1))}
        return super().metrics() | found

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return super().get_state()

    def finish(self) -> dict[str, Any]:
        self.publish()
        return _findings(self.member, self.collector)


class TasksFromDataTrainer(DataTrainer):
    def __init__(self, job: Job) -> None:
        self.member = _planner(job)
        super().__init__(job)

    def publish(self) -> None:
        super().publish()
        _teach(self.member, self.collector)

    def finish(self) -> dict[str, Any]:
        self.publish()
        return _findings(self.member, self.collector)


def _planner(job: Job) -> Member:
    member = planner_above(job, TasksModule)
    if job.settings.control != "turns":
        raise UserError("trainer.control: skills learn in turns, since the planner has no task for them yet.")
    read = {name for skill in job.members if skill.settings.kind == "dqn" for name in skill.spaces.parts}
    if unread := member.spaces.parts.keys() - read:
        raise UserError(
            f"The planner reads {', '.join(unread)}, and no skill that learns does. Give both one `inputs`."
        )
    return member


def _teach(member: Member, collector: Collector) -> None:
    planner = cast(TasksModule, member.module)
    if not member.settings.frozen:
        model = survey(collector, planner.spaces.parts, planner.events, planner.actions)
        planner.set_weights(model | _legs(planner, collector))


def _legs(planner: TasksModule, collector: Collector) -> dict[str, np.ndarray]:
    """From each event to each: what the second's skill expects, where the first has happened."""
    replay, count = collector.replay, len(planner.events)
    rows, labels, terminated = steps_in(collector, planner.events)
    arrivals, costs = [], []
    for event in range(count):
        if len(hits := np.flatnonzero(labels >> event & 1)):
            obs = replay.observations(replay.links[rows[hits[:: len(hits) // SAMPLED + 1]], NEXT])
            first = np.ones(len(next(iter(obs.values()))), bool)
            costs.append(planner.skill_costs(obs, None, first)[0].min(2).mean(0))
            arrivals.append((event, count if terminated[hits].all() else event, np.bitwise_and.reduce(labels[hits])))
    seen = [event for event, *_ in arrivals]
    legs = np.array([(source, *arrival, 1) for source in seen for arrival in arrivals], np.int64).reshape(-1, 5)
    return {"legs": legs, "leg_costs": np.reshape(costs, (-1, count))[:, seen].ravel()}


def _findings(member: Member, collector: Collector) -> dict[str, Any]:
    planner, keys = cast(TasksModule, member.module), sorted(map(str, collector.info_keys))
    _, labels, _ = steps_in(collector, planner.events)
    counts = {name: int((labels >> bit & 1).sum()) for bit, name in enumerate(planner.events)}
    for name in (name for name, count in counts.items() if not count):
        hint = "" if name in keys else f" `info` never had that key. {choices(name, keys)}"
        logging.getLogger(__name__).warning("The event %s never happened in training.%s", name, hint)
    found = {"events_seen": counts, "places": len(planner.weights["places"])}
    return found | ({"refused": reason} if planner.task and (reason := planner.obstacle(planner.plan)) else {})
