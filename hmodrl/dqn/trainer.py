"""The loop of deep Q-learning: act, store, learn. Every step of experience teaches every module."""

from collections import deque
from itertools import zip_longest
from typing import Any, cast

import numpy as np

from hmodrl.data.collector import USUAL_ROWS, Collector, Learners
from hmodrl.data.dataset import STREAMS, Dataset
from hmodrl.data.draws import Draws
from hmodrl.data.explore import Behaviour, LayerBehaviour
from hmodrl.data.loops import loop_values
from hmodrl.dqn.device import DeviceReplay, require_device, require_room_to_learn
from hmodrl.dqn.learner import OBSERVE_EVERY, Learner
from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.networks.stack import DqnModule
from hmodrl.vector.batch import Envs

# Whether to compile depends on the config alone, never on timing or the cache: the two paths round differently,
# and a seed must give the same parameters every time.
UPDATES_WORTH_COMPILING = 20_000  # of up to four modules, which then repay a first build. More need fewer


class ReplayLearning(Trainer):
    """A collector with its replay buffer, and a learner for each stack of networks."""

    acts = False  # between its rounds of updates

    def __init__(self, job: Job, collector: Collector, rng: np.random.Generator, updates: float) -> None:
        """`updates` is how many it will make."""
        self.job, self.collector, self.rng, self.updates = job, collector, rng, 0
        self.config = config = job.settings
        self.draws = Draws(rng)
        self.replay = DeviceReplay(collector.replay, job.device)
        worth_it = job.device != "cpu" or updates * max(len(collector.members) / 4, 1) >= UPDATES_WORTH_COMPILING
        compile = worth_it if config.compile is None else config.compile
        self.overlaps = overlap = self.acts and compile and config.overlap and job.device == "cpu"
        self.learners = [
            Learner(collector, index, self.replay, config, compile, overlap) for index in range(len(collector.stacks))
        ]

    def learn(self, updates: int, progress: float) -> None:
        """`progress` runs from 0 to 1, over the schedule of the learning rate."""
        self.collector.reclaim()
        self.collector.learned = True
        self.replay.catch_up()
        for learner in self.learners:
            learner.catch_up()
        for _ in range(updates):
            self.updates += 1
            for learner in self.learners:
                learner.update(self.draws, progress)
            if self.updates % OBSERVE_EVERY == 1:
                self.job.layer.refresh()  # the spreads have moved
        for learner in self.learners:
            learner.hand_over()
        if self.overlaps:
            self.collector.lend(self._settle)

    def _settle(self) -> None:
        for learner in self.learners:
            learner.settle()

    def metrics(self) -> dict[str, float]:
        return {
            f"modules/{self.job.layer.name}/{member.name}/{metric}": value
            for learner in (self.learners if self.updates else ())
            for metric, values in learner.metrics().items()
            for member, value in zip(learner.members, values.tolist(), strict=True)
        }

    def publish(self) -> None:
        for learner in self.learners:
            learner.publish()

    def get_state(self) -> dict[str, Any]:
        return {"rng": self.rng.bit_generator.state, "learners": [learner.get_state() for learner in self.learners]}

    def set_state(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        for learner, saved in zip(self.learners, state["learners"], strict=True):
            learner.set_state(saved)

    def finish(self) -> dict[str, Any]:
        self.publish()
        self.collector.require_info_keys()
        return {}

    def close(self) -> None:
        for learner in self.learners:
            learner.close()


class QLearning(ReplayLearning):
    """A behaviour policy fills the replay buffer as it learns."""

    acts = True

    def __init__(self, job: Job, collector: Collector, behaviour: Behaviour, rng: np.random.Generator) -> None:
        super().__init__(job, collector, rng, job.steps * job.settings.replay_ratio)
        self.behaviour, self.steps, self._envs = behaviour, 0, len(behaviour.rollout.envs)
        self.warmup, self.epsilon_start = min(self.config.warmup, job.steps // 4), self.config.epsilon_start
        self.returns: deque[float] = deque(maxlen=20)

    @property
    def done(self) -> bool:
        return self.steps + self._envs > self.job.steps

    def step(self) -> None:
        config, progress = self.config, self.steps / self.job.steps
        left = 1 - progress / config.explore_share if progress < config.explore_share else 0
        self.behaviour.explorer.epsilon = config.epsilon + (self.epsilon_start - config.epsilon) * left
        step = self.behaviour.collect(self.collector)
        idle = step.transition.idle
        self.steps += self._envs if idle is None else self._envs - int(idle.sum())
        for episode in step.episodes:
            self.returns.append(float(episode.returns.sum()))
        due = int((self.steps - self.warmup) * config.replay_ratio) - self.updates
        if due >= config.updates_per_round or (due > 0 and self.done):
            self.learn(due, (self.steps - self._envs - self.job.start) / (self.job.steps - self.job.start))

    def publish(self) -> None:
        super().publish()
        for learner in self.learners if self.done else ():
            learner.hand_over()  # the last round

    def metrics(self) -> dict[str, float]:
        name, found = self.job.layer.name, super().metrics()
        for member, success in zip(self.collector.members, self.collector.success(), strict=True):
            if not (np.isnan(success) or member.settings.objective.is_plain_reward):
                found[f"modules/{name}/{member.name}/success"] = float(success)
        found[f"train/{name}/epsilon"] = self.behaviour.explorer.epsilon
        return found | ({f"train/{name}/return": float(np.mean(self.returns))} if self.returns else {})

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {
            "counts": [self.steps, self.updates, self.warmup],
            "epsilon_start": self.epsilon_start,
            "returns": list(self.returns),
            "behaviour": self.behaviour.get_state(),
            "collector": self.collector.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, warmup = state["counts"]
        self.warmup = self.warmup if warmup is None else warmup
        self.epsilon_start = state.get("epsilon_start", self.epsilon_start)
        self.collector.learned = self.updates > 0
        self.returns.extend(state["returns"])
        self.behaviour.set_state(state["behaviour"])
        self.collector.set_state(state["collector"])
        super().set_state(state)

    def close(self) -> None:
        self.behaviour.rollout.envs.close()
        super().close()


class DqnTrainer(QLearning):
    """Trains the DQN modules of a layer."""

    from_data = "data"

    def __init__(self, job: Job) -> None:
        (collector, banks), rng = layer_collector(job), np.random.default_rng(job.seed)
        super().__init__(job, collector, LayerBehaviour(job, Envs(job.task, job.envs, job.seed), banks, rng), rng)
        if job.data and job.layer is job.hierarchy.layers[-1] and not job.own_task:
            self._start_from(job.data())

    def _start_from(self, data: Dataset) -> None:
        """The modules have learned from it already, so there is no warm-up, and no need to begin at random."""
        room = self.collector.replay.size - STREAMS
        if len(data) <= room or data.lengths[chosen := data.sample(room, self.rng)].sum() < room:
            self.collector.add_all(data if len(data) <= room else data.episodes(chosen))
            self.warmup = 0
        if self.epsilon_start == 1:
            self.epsilon_start = self.config.epsilon

    def publish(self) -> None:
        """Only a module with no memory needs to tire of a repeated choice."""
        super().publish()
        members, layer = self.collector.members, self.job.layer
        may_tire = self.config.fatigue and not layer.spaces.branches and layer.decide.every == 1
        gammas, steered = [m.settings.gamma or 0.0 for m in members], layer is not self.job.hierarchy.layers[0]
        found = loop_values(self.collector.replay, gammas, steered, not layer.spaces.outputs) if may_tire else []
        for member, value in zip_longest(members, found):
            network = cast(DqnModule, member.module).network
            member.loop_value = None if network.frames > 1 or network.settings.recurrent else value
        layer.refresh()

    @staticmethod
    def check(job: Job) -> None:
        require_device(job.device)
        require_room_to_learn(layer_collector(job)[0], job)


def layer_collector(job: Job, rows: int = USUAL_ROWS) -> tuple[Collector, list[int]]:
    """For the job's DQN modules, and the numbers of the layer's banks that hold them."""
    layer = job.layer
    names = {member.name for member in job.members if isinstance(member.module, DqnModule)}
    if not names:
        raise UserError(f"The layer {layer.name} has no DQN module to train.")
    layer.restack(apart=names)
    banks = {index: bank for index, bank in enumerate(layer.banks) if layer.names[bank.indices[0]] in names}
    stacks = [Learners(bank.call, [layer.members[i] for i in bank.indices], bank.indices) for bank in banks.values()]
    seen = {"parts": layer.spaces.parts | job.task.spaces.parts, "rewards": job.task.spaces.rewards}
    hold = 1 if job.own_task else layer.decide.every
    collector = Collector(stacks, layer.spaces.model_copy(update=seen), job.envs, job.settings, hold, rows)
    collector.note(job.hierarchy.events)
    return collector, list(banks)
