"""Learns decision values (Tajmajer, 2018) by TD(0) on absolute rewards, while the whole hierarchy acts."""

from typing import Any, cast

import numpy as np

from hmodrl.abam.gates.decision_values import DecisionValuesGate
from hmodrl.data.collector import Collector, Decision
from hmodrl.data.explore import Behaviour, Explorer
from hmodrl.dqn.gates import gate_collector, require_gate
from hmodrl.dqn.trainer import QLearning
from hmodrl.hierarchy.layer import Layer
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.objectives import Objective, Transition
from hmodrl.vector.batch import Envs
from hmodrl.vector.task import Task

MEASURE_EVERY = 64  # calls of `step`
MEASURED_ROWS = 2048


class Stakes(Objective):
    """The size of another objective's rewards."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def __call__(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        reward, reached = self.objective(transition)
        return abs(reward), reached


class Watching(Behaviour):
    """The whole hierarchy acts, and explores. A state's value is the action value of a network with one action."""

    def __init__(self, job: Job, rng: np.random.Generator) -> None:
        envs = Envs(job.task, job.envs, job.seed)
        self.explorer = Explorer(len(envs), job.layer.spaces, job.settings.max_repeat, rng)
        self.rollout = Rollout(job.hierarchy, envs, {job.layer.name: self.explorer})
        only_action = np.zeros(len(envs), np.int64)
        self._go_on = Decision(only_action, np.zeros((len(envs), len(job.layer.members), 1), np.float32), only_action)

    def collect(self, collector: Collector) -> Step:
        collector.add((step := next(self.rollout)).transition, self._go_on)
        return step


class DecisionValuesTrainer(QLearning):
    needs_members = False

    def __init__(self, job: Job) -> None:
        self.gate, rng = cast(DecisionValuesGate, job.layer.gate), np.random.default_rng(job.seed)
        members = [job.layer.member(name) for name in self.gate.names]
        aims: Any = {f"{m.name} stakes": (Stakes(m.objective), m.settings) for m in members}
        super().__init__(job, gate_collector(job, self.gate.networks, aims), Watching(job, rng), rng)

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        require_gate(layer, "decision_values")

    def step(self) -> None:
        super().step()
        if self.updates and (self.done or self.steps // self._envs % MEASURE_EVERY == 0):
            replay = self.collector.replay
            rows = self.rng.integers(len(replay), size=MEASURED_ROWS)
            obs = {name: replay.arrays[f"obs.{name}"][rows] for name in self.gate.networks.spaces.parts}
            stakes = self.gate.networks(obs, rows)[..., 0]
            self.gate.mean[:], self.gate.deviation[:] = stakes.mean(0), np.where(stakes.std(0) > 0, stakes.std(0), 1)
