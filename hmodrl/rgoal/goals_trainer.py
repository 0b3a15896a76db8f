"""Trains one module to reach near goals by hindsight replay, and charts landmarks for the planner above it."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field

from hmodrl.arrays import Observation, State
from hmodrl.data.collector import Collector, Learners
from hmodrl.data.explore import Explorer, LayerBehaviour
from hmodrl.data.hindsight import later, retell
from hmodrl.data.replay import EVENTS, NEXT, NONE, TERMINATED
from hmodrl.dqn.device import require_device, require_room_to_learn
from hmodrl.dqn.trainer import QLearning, layer_collector
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.rollout import Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.networks.module import Module
from hmodrl.rgoal.charting import chart
from hmodrl.rgoal.driver import planner_above, planner_tag
from hmodrl.rgoal.goals import ARRIVED, OFFSET, GoalsModule
from hmodrl.settings import Count
from hmodrl.vector.batch import Envs
from hmodrl.vector.task import offered

MEMORY = 1_000_000  # decisions
RETOLD, REUSE = 512, 6  # the episodes that are retold at once, and how often each of their decisions is learned from
ELSEWHERE = 0.3  # the share of goals that lie as far off as those reached, but in another direction
NEAR, FAR = 0.8, 5  # strides: within which a goal is reached, and beyond which an ending is no success
JOURNEY, ROAM = 200, 15  # the most decisions on the way to a landmark, and the random ones that follow
FRESH, GROWTH = 200, 0.15  # the scout's chart is made again after this many decisions, and this share more


class Scout(Module):
    """Stands in for the planner in training. It travels to a landmark that was seldom visited, and roams from there."""

    def __init__(self, planner: GoalsModule, envs: int, hold: int, rng: np.random.Generator) -> None:
        self.planner, self.hands, self.hold, self.rng = copy.copy(planner), planner.hands, hold, rng
        self.planner.plans = True
        self.visits = np.ones(len(planner.weights["landmarks"]))
        self.goal, self.left = np.zeros((envs, planner.size)), np.zeros(envs, np.int64)  # in steps

    @property
    def roams(self) -> np.ndarray:
        return self.left <= ROAM * self.hold

    def __call__(self, obs: Observation, state: State, first: np.ndarray) -> tuple[np.ndarray, State]:
        planner, rarity = self.planner, self.visits**-2.0
        if (over := first | (self.left <= 0)).any() and rarity.any():
            self.goal[over] = planner.weights["landmarks"][
                self.rng.choice(len(rarity), over.sum(), p=rarity / rarity.sum())
            ]
            self.left[over] = (JOURNEY + ROAM) * self.hold
        goal = planner.points(self.goal)
        arrived = np.linalg.norm(goal - planner.points(obs[planner.position]), axis=1) < ARRIVED
        self.left = np.where(arrived, np.minimum(self.left, ROAM * self.hold), self.left) - 1
        return planner.towards(goal, obs, state, first)


class Scouting(LayerBehaviour):
    """Its steps go to a `memory` of its own, from which the trainer retells them."""

    def __init__(self, job: Job, collector: Collector, banks: list[int], limit: int, rng: np.random.Generator) -> None:
        member, hold = planner_above(job, GoalsModule), job.layer.decide.every
        planner, upper = cast(GoalsModule, member.module), cast(Any, job.hierarchy.above(job.layer))
        self.scout, self.limit, self.due = Scout(planner, job.envs, hold, rng), limit, FRESH
        stack, (learner,), columns = collector.stacks[0]
        read = (learner.spaces.parts | planner.spaces.parts).keys() - {OFFSET}
        kept = Learners(stack, [replace(learner, spaces=job.task.spaces.reading(list(read)))], columns)
        whole = job.settings.model_copy(update={"replay_size": None})
        self.memory = Collector([kept], job.task.spaces, job.envs, whole, hold, MEMORY)
        upper = replace(upper, members=[replace(member, module=self.scout)], banks=[])
        in_place = job.settings.model_copy(update={"control": "hierarchy"})
        job = replace(job, hierarchy=Hierarchy([upper, job.layer]), settings=in_place)
        super().__init__(job, Envs(job.task, job.envs, job.seed), banks, rng)
        self._roamer = Explorer(job.envs, job.layer.spaces, self.explorer.max_repeat, rng)
        self.rollout.explore = {job.layer.name: self._explore}

    def _explore(self, output: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        output, roams = self.explorer(output, mask), self.scout.roams
        output[roams] = self._roamer(output.copy(), mask)[roams]
        return output

    def chart(self, planner: GoalsModule) -> np.ndarray:
        weights, visits = chart(self.memory.replay, planner, self.limit)
        planner.set_weights(weights | {"hold": np.array([self.scout.hold])})
        return visits

    def collect(self, collector: Collector) -> Step:
        if (replay := self.memory.replay).written >= self.due:
            self.due = replay.written + max(FRESH, int(GROWTH * len(replay)))
            self.scout.visits = self.chart(self.scout.planner)
        return super().collect(self.memory)

    def get_state(self) -> dict[str, Any]:
        scout = self.scout
        own = {"chart": scout.planner.weights, "scout": [scout.visits, scout.goal, scout.left], "due": self.due}
        return super().get_state() | own | {"memory": self.memory.get_state(), "roamer": self._roamer.held}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.memory.set_state(state["memory"])
        self._roamer.set_state(state["roamer"])
        self.scout.planner.set_weights({key: np.array(array) for key, array in state["chart"].items()})
        (self.scout.visits, goal, left), self.due = state["scout"], state["due"]
        self.scout.goal[:], self.scout.left[:] = (
            np.resize(goal, self.scout.goal.shape),
            np.resize(left, len(self.scout.left)),
        )


class GoalsTrainer(QLearning):
    """A hindsight goal lies up to `horizon` decisions ahead. The planner gets about `landmarks` at most."""

    keeps_best = False

    def __init__(self, job: Job, horizon: Count = 15, landmarks: Annotated[int, Field(ge=1, le=20_000)] = 800) -> None:
        self.member, self.horizon = planner_above(job, GoalsModule), horizon
        (collector, banks), rng = _collector(job), np.random.default_rng(job.seed)
        self.scouting, self._closing = Scouting(job, collector, banks, landmarks, rng), ExitStack()
        super().__init__(job, collector, self.scouting, rng)
        self._compute_reward = offered(self._closing.enter_context(job.task.open()), "compute_reward")

    @staticmethod
    def check(job: Job) -> None:
        require_device(job.device)
        require_room_to_learn(_collector(job)[0], job)

    def learn(self, updates: int, progress: float) -> None:
        replay = self.collector.replay
        while REUSE * replay.written < (self.updates + updates) * self.config.batch_size:
            if not self._retell():
                return
        super().learn(updates, progress)

    def _retell(self) -> bool:
        """False if no decision is complete yet."""
        memory, planner, rng = self.scouting.memory.replay, self.scouting.scout.planner, self.rng
        rows = rng.integers(len(memory), size=2 * RETOLD)
        if not len(rows := rows[memory.links[rows, NEXT] != NONE]):
            return False
        rows, positions = np.resize(rows, RETOLD), memory.arrays[f"obs.{planner.position}"]
        start, goal = (
            positions[rows].astype(float),
            positions[later(memory, rows, 1 + rng.integers(self.horizon, size=RETOLD))].astype(float),
        )
        others = int(ELSEWHERE * RETOLD)
        goal[:others] = start[:others] + (goal - start)[-others:]

        def seen(at: np.ndarray) -> Observation:
            return memory.observations(at) | {OFFSET: (goal - positions[at]).reshape(RETOLD, -1)}

        def outcome(at: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """An episode that terminates in a success of the environment's own is no death."""
            dies = (memory.links[at, EVENTS] & TERMINATED > 0) & (memory.rewards[at].sum(1) <= 0)
            if dies.any() and not planner.sites:
                own = memory.arrays[f"obs.{planner.goal}"][following[dies]]
                dies[dies] = ~self._counts(positions[following[dies]], own, FAR)
            return self._counts(positions[following], goal, NEAR) & ~dies, dies

        retell(memory, rows, self.collector, seen, outcome)
        return True

    def _counts(self, achieved: np.ndarray, goal: np.ndarray, strides: float) -> np.ndarray:
        """Whether each is that near its goal, and a sparse `compute_reward` agrees that it is reached."""
        achieved, points = achieved.astype(float), self.scouting.scout.planner.points
        near = np.linalg.norm(points(goal - achieved), axis=1) <= strides
        if self._compute_reward and near.any():
            paid, best = (_rewards(self._compute_reward, x[near], goal[near].astype(float)) for x in (achieved, goal))
            near[near] = (paid >= best) | (len(np.unique(paid)) > 2)
        return near

    def publish(self) -> None:
        super().publish()
        (reach,) = self.collector.members  # at a wall, it must not push for ever
        reach.loop_value = reach.dying + reach.objective.step_reward if self.config.fatigue and reach.dying else None
        self.job.layer.refresh()
        if not self.member.settings.frozen and len(self.scouting.memory.replay):
            self.scouting.chart(cast(GoalsModule, self.member.module))

    def metrics(self) -> dict[str, float]:
        found = {key: value for key, value in super().metrics().items() if not key.endswith("/success")}
        return found | {f"{planner_tag(self.job, self.member)}/landmarks": float(len(self.scouting.scout.visits))}

    def get_state(self) -> dict[str, Any]:
        self.publish()
        return super().get_state()

    def finish(self) -> dict[str, Any]:
        self.publish()
        return {"landmarks": len(self.member.weights["landmarks"])}

    def close(self) -> None:
        self._closing.close()
        super().close()


def _rewards(compute_reward: Callable, achieved: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """The convention asks for a function of batches, and many take only one pair."""
    try:
        if np.shape(paid := compute_reward(achieved, goal, {})) == (len(goal),) and len(goal) not in goal.shape[1:]:
            return np.asarray(paid)
    except (ValueError, TypeError, IndexError):
        pass
    try:
        return np.array([compute_reward(*pair, {}) for pair in zip(achieved, goal, strict=True)], float).ravel()
    except (ValueError, TypeError, LookupError) as error:
        raise UserError(
            f"compute_reward(achieved_goal, desired_goal, {{}}) failed on a hindsight goal: {error!r}."
        ) from error


def _collector(job: Job) -> tuple[Collector, list[int]]:
    """For retold decisions, each of which is one step of its objective."""
    planner_above(job, GoalsModule)
    usual, banks = layer_collector(job)
    if len(usual.members) != 1 or OFFSET not in usual.members[0].spaces.parts:
        raise UserError(f"this stage trains one DQN module, whose inputs must include {OFFSET}.")
    network = usual.stacks[0].stack.network
    if network.frames > 1 or network.settings.recurrent:
        raise UserError("A module that learns in hindsight has no history or recurrent state. Stack frames in the env.")
    return Collector(usual.stacks, job.layer.spaces, RETOLD, job.settings), banks
