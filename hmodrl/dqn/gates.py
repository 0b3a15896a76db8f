"""Trains a learned gate from reward, over modules that stay as they are."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from hmodrl import kinds, settings
from hmodrl.abam.gates import Gate
from hmodrl.abam.gates.learned import ABOVE, GateNetworks, LearnedGate
from hmodrl.arrays import Array, Observation
from hmodrl.data.collector import Collector, Decision, Learners
from hmodrl.data.explore import Behaviour, Explorer
from hmodrl.dqn.trainer import QLearning
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.objectives import Objective
from hmodrl.objectives.reward import RewardObjective, Weighting
from hmodrl.vector.batch import Envs
from hmodrl.vector.task import Task


def require_gate(layer: Layer, kind: str) -> None:
    if not isinstance(layer.gate, kinds.find("gate", kind, "")):
        raise UserError(f"this stage trains another gate. Set layers.{layer.name}.gate.kind={kind}.")


def gate_collector(job: Job, networks: GateNetworks, aims: dict[str, tuple[Objective, settings.Module]]) -> Collector:
    """`aims` gives each of the gate's networks a name, an objective and a discount."""
    if job.own_task or job.layer.decide.every > 1:
        raise UserError("a gate learns only in place, in a layer that decides at every step.")
    members = [
        Member(name, module, objective, networks.spaces, config)
        for module, (name, (objective, config)) in zip(networks.modules, aims.items(), strict=True)
    ]
    # Like an upper layer's, its actions are not the environment's, and no mask applies to them.
    spaces = job.task.spaces.choosing(tuple(map(str, range(networks.spaces.actions))))
    stacks = [Learners(networks.stack, members, list(range(len(members))))]
    return Collector(stacks, spaces.model_copy(update={"parts": networks.spaces.parts}), job.envs, job.settings)


class ExploringRows(Gate):
    """A learned gate that sometimes takes a random row of thresholds."""

    def __init__(self, gate: LearnedGate, explorer: Explorer) -> None:
        self.gate, self.explorer = gate, explorer

    def __call__(self, above: Array, obs: Observation) -> Array:
        values = self.gate.values(above, obs)
        rows = self.explorer(values[:, 0].argmax(1), None)
        self.above, self.decision = above, Decision(rows, values, np.zeros_like(rows))
        return self.gate.table[rows]


class GateBehaviour(Behaviour):
    """The whole hierarchy acts. What the gate observes includes the output of the layer above."""

    def __init__(self, job: Job, gate: LearnedGate, rng: np.random.Generator) -> None:
        envs, layers = Envs(job.task, job.envs, job.seed), job.hierarchy.layers
        self.explorer = Explorer(len(envs), gate.networks.spaces, job.settings.max_repeat, rng)
        self.hierarchy, self.gate = job.hierarchy, ExploringRows(gate, self.explorer)
        self._upper = layers[: [layer.name for layer in layers].index(job.layer.name)]
        self.rollout = Rollout(Hierarchy([replace(x, gate=self.gate) if x is job.layer else x for x in layers]), envs)

    def collect(self, collector: Collector) -> Step:
        step = next(self.rollout)
        now, above = step.transition, self.gate.above
        after = above
        if step.episodes and self._upper:  # what the layer above would have made of the final observation
            traces = self.hierarchy.step(now.next_obs, step.next_state, np.zeros_like(now.first))[2]
            after = traces[self._upper[-1].name].output
        seen = now._replace(obs=now.obs | {ABOVE: above}, next_obs=now.next_obs | {ABOVE: after})
        collector.add(seen, self.gate.decision)
        return step


class GateTrainer(QLearning):
    """Q-learning in which an action is a row of thresholds. The reward is the environment's, summed or weighted."""

    needs_members = False

    def __init__(self, job: Job, gamma: settings.Share = 0.95, weights: Weighting | None = None) -> None:
        gate, rng = cast(LearnedGate, job.layer.gate), np.random.default_rng(job.seed)
        aim = RewardObjective(job.task.spaces, weights=weights or job.preference), settings.Module(gamma=gamma)
        super().__init__(job, gate_collector(job, gate.networks, {"gate": aim}), GateBehaviour(job, gate, rng), rng)

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        require_gate(layer, "learned")
