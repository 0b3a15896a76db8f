"""Trains a learned gate from reward, over modules that stay as they are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hmodrl import kinds, settings
from hmodrl.abam.gates.learned import ABOVE, GateNetworks, LearnedGate
from hmodrl.arrays import Array, Observation
from hmodrl.data.explore import Explorer
from hmodrl.dqn.trainer import DqnTrainer
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member, Trace
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.objectives import Objective
from hmodrl.objectives.reward import RewardObjective
from hmodrl.vector.batch import Envs
from hmodrl.vector.make import Task


class Relabelled(Rollout):
    """A rollout whose steps are retold from a gate's point of view."""

    def __init__(self, hierarchy: Hierarchy, envs: Envs, explore: Any, relabel: Callable[[Step], Step]) -> None:
        super().__init__(hierarchy, envs, explore)
        self.relabel = relabel

    def __next__(self) -> Step:
        return self.relabel(super().__next__())


class GateLearning(DqnTrainer):
    """The DQN trainer, with a gate's networks in the place of a layer's modules."""

    needs_members = False
    gate_kind: str

    @classmethod
    def check_stage(cls, layer: Layer, task: Task, args: dict[str, Any]) -> None:
        if not isinstance(layer.gate, kinds.find("gate", cls.gate_kind, "")):
            raise UserError(f"this stage trains another gate. Set layers.{layer.name}.gate.kind={cls.gate_kind}.")

    def __init__(self, job: Job, networks: GateNetworks, aims: dict[str, tuple[Objective, settings.Module]]) -> None:
        if job.own_task or job.layer.decide.every > 1:
            raise UserError("a gate learns only in place, in a layer that decides at every step.")
        self.home = job.layer
        members = [
            Member(name, module, objective, networks.spaces, config)
            for module, (name, (objective, config)) in zip(networks.modules, aims.items(), strict=True)
        ]
        spaces = networks.spaces.model_copy(update={"outputs": tuple(map(str, range(networks.spaces.actions)))})
        stand_in = replace(job.layer, members=members, spaces=spaces, banks=[])
        super().__init__(replace(job, layer=stand_in, members=members))
        networks.stack = stand_in.banks[0].call


class GateTrainer(GateLearning):
    """Q-learning in which an action is a row of thresholds. The reward is the environment's, summed or weighted."""

    gate_kind = "learned"

    def __init__(self, job: Job, gamma: settings.Share = 0.95, weights: list[float] | None = None) -> None:
        self.gate = cast(LearnedGate, job.layer.gate)
        aim = RewardObjective(job.task.spaces, weights=weights), settings.Module(gamma=gamma)
        super().__init__(job, self.gate.networks, {"gate": aim})

    def _make_rollout(self) -> None:
        layers = self.job.hierarchy.layers
        self._upper = layers[: [layer.name for layer in layers].index(self.home.name)]
        self._never = np.zeros(self.envs, bool)
        self.explorer = Explorer(self.envs, len(self.gate.table), self.config.max_repeat, self.rng)
        acting = [replace(layer, gate=self._explore) if layer is self.home else layer for layer in layers]
        envs = Envs(self.job.task, self.envs, self.job.seed)
        self.rollout = Relabelled(Hierarchy(acting), envs, None, self._relabel)

    def _explore(self, above: Array, obs: Observation) -> Array:
        values = self.gate.values(above, obs)
        rows = self.explorer(values[:, 0].argmax(1), None, self.rollout.envs.first)
        self._chosen = above, Trace(values, None, None, None, np.zeros_like(rows), rows, None)
        return self.gate.table[rows]

    def _relabel(self, step: Step) -> Step:
        (above, trace), transition = self._chosen, step.transition
        after = above
        if step.episodes and self._upper:  # what the layer above would have made of the final observation
            after = self.job.hierarchy.step(transition.next_obs, step.next_state, self._never)[2]
            after = after[self._upper[-1].name].output
        transition = transition._replace(
            obs=transition.obs | {ABOVE: above}, next_obs=transition.next_obs | {ABOVE: after}
        )
        return step._replace(transition=transition, traces={self.home.name: trace})
