"""Learns decision values (Tajmajer, 2018) by TD(0) on absolute rewards, while the whole hierarchy acts."""

from functools import partial
from typing import cast

import numpy as np

from hmodrl.abam.gates.decision_values import DecisionValuesGate
from hmodrl.data.explore import Explorer
from hmodrl.dqn.gates import GateLearning, Relabelled
from hmodrl.hierarchy.layer import Trace
from hmodrl.hierarchy.rollout import Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.objectives import Objective, Transition
from hmodrl.vector.batch import Envs

MEASURE_EVERY = 64  # calls of `step`
MEASURED_ROWS = 2048


def _absolute(objective: Objective, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
    reward, reached = objective(transition)
    return abs(reward), reached


class DecisionValuesTrainer(GateLearning):
    """A state's value is the action value of a network with one action."""

    gate_kind = "decision_values"

    def __init__(self, job: Job) -> None:
        self.gate = cast(DecisionValuesGate, job.layer.gate)
        members = [job.layer.member(name) for name in self.gate.names]
        aims = {f"{m.name} stakes": (partial(_absolute, m.objective), m.settings) for m in members}
        super().__init__(job, self.gate.networks, aims)  # type: ignore[arg-type]

    def _make_rollout(self) -> None:
        only_action, values = np.zeros(self.envs, np.int64), np.zeros((self.envs, len(self.gate.names), 1), np.float32)
        traces = {self.home.name: Trace(values, None, None, None, only_action, only_action, None)}

        def relabel(step: Step) -> Step:
            return step._replace(traces=traces)

        self.explorer = Explorer(self.envs, self.home.spaces.actions, self.config.max_repeat, self.rng)
        envs = Envs(self.job.task, self.envs, self.job.seed)
        self.rollout = Relabelled(self.job.hierarchy, envs, {self.home.name: self.explorer}, relabel)

    def step(self) -> None:
        super().step()
        if self.updates and (self.done or self.steps // self.envs % MEASURE_EVERY == 0):
            rows = self.rng.integers(len(self.replay), size=MEASURED_ROWS)
            obs = {name: self.replay.arrays[f"obs.{name}"][rows] for name in self.gate.networks.spaces.parts}
            stakes = self.gate.networks(obs, rows)[..., 0]
            self.gate.mean[:], self.gate.deviation[:] = stakes.mean(0), np.where(stakes.std(0) > 0, stakes.std(0), 1)
