"""Trains all the DQN modules of a layer at once: every step of experience teaches every module."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from hmodrl import settings
from hmodrl.data.experience import Experience
from hmodrl.data.explore import Explorer, on_its_own, taking_turns
from hmodrl.data.replay import NONE
from hmodrl.dqn.device import DeviceReplay, require_device
from hmodrl.dqn.learner import OBSERVE_EVERY, Learner
from hmodrl.dqn.update import Update
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.rollout import Rollout
from hmodrl.hierarchy.trainer import Job
from hmodrl.vector.batch import Envs

# Whether to compile depends on the config alone, never on timing or the cache: the two paths round differently,
# and a seed must give the same weights every time.
UPDATES_WORTH_COMPILING = 20_000


class DqnTrainer:
    def __init__(self, job: Job) -> None:
        self.job, self.config, self.layer = job, job.settings, job.layer
        self.rng = np.random.default_rng(job.seed)
        self.steps = self.updates = 0
        self.envs = min(self.config.num_envs, job.steps)
        self.warmup = min(self.config.warmup, job.steps // 4)
        self.returns: deque[float] = deque(maxlen=20)
        self._turns: str | None = None
        self._make_learners()
        self._make_rollout()

    @staticmethod
    def check(job: Job) -> None:
        """Refuse now what would stop the stage when its time comes."""
        require_device(job.device)
        Experience(job, job.settings, min(job.settings.num_envs, job.steps))

    def _make_learners(self) -> None:
        config = self.config
        self.experience = Experience(self.job, config, self.envs)
        self.replay = self.experience.replay
        self.device = DeviceReplay(self.replay, self.job.device)
        worth_it = self.job.device != "cpu" or self.job.steps * config.replay_ratio >= UPDATES_WORTH_COMPILING
        compile = worth_it if config.compile is None else config.compile
        options = (config.double, config.n_step, config.unroll, config.gap, config.shared_control)
        self.learners, stop = [], 0
        for index, bank in self.experience.banks.items():
            start, stop = stop, stop + len(bank.indices)
            update = Update(bank.call.network, (start, stop), *options)
            shared = {name: self.device.tensors[stored] for name, stored in self.experience.read_by(index).items()}
            members = self.replay.members[start:stop]
            self.learners.append(Learner(bank.call, members, update, self.replay, shared, config, compile))

    def _make_rollout(self) -> None:
        config, layer, layers = self.config, self.layer, self.job.hierarchy.layers
        place = [other.name for other in layers].index(layer.name)
        above, below = layers[:place], layers[place + 1 :]
        if self.job.own_task:
            layer, below = replace(layer, decide=settings.Decide()), []
        repeat = 1 if self.experience.holds else config.max_repeat
        self.explorer = Explorer(self.envs, layer.spaces.actions, repeat, self.rng)
        explore = {layer.name: self.explorer}
        if config.control == "hierarchy" and not self.job.own_task:
            acting = [*above, layer]
        elif len(layer.members) == 1:
            acting = [on_its_own(layer)]
        else:
            acting = taking_turns(layer, config.turn_steps)
            self._turns = acting[0].name
            explore[self._turns] = Explorer(self.envs, len(layer.members), 1, self.rng)
        self.rollout = Rollout(Hierarchy(acting + below), Envs(self.job.task, self.envs, self.job.seed), explore)

    @property
    def done(self) -> bool:
        return self.steps + self.envs > self.job.steps

    def step(self) -> None:
        config, progress = self.config, self.steps / self.job.steps
        left = max(1 - progress / config.explore_share, 0) if config.explore_share else 0
        self.explorer.epsilon = config.epsilon + (config.epsilon_start - config.epsilon) * left
        transition, traces, state, next_state, episodes = next(self.rollout)
        self.steps += self.envs
        self.replay.add(self.experience.frame(transition.obs, state), traces[self.layer.name], transition)
        if self._turns:  # a turn is over once its objective is reached
            next_state[self._turns]["age"][self.replay.winner_reached()] = config.turn_steps
        for learner in self.learners:
            if learner.unmeasured and self.updates:
                learner.measure_rewards(self.replay.current)
        if episodes:
            self.replay.end(self.experience.frame(transition.next_obs, next_state), transition.ended.nonzero()[0])
            self.returns.extend(float(episode.returns.sum()) for episode in episodes)
        if (due := int((self.steps - self.warmup) * config.replay_ratio) - self.updates) > 0:
            self._learn(due, progress)

    def _learn(self, count: int, progress: float) -> None:
        for learner in self.learners if not self.updates else ():
            learner.measure_inputs()
            learner.measure_rewards(slice(len(self.replay)))
        if self.job.device != "cpu":
            self.device.catch_up()
        for _ in range(count):
            self.updates += 1
            for learner in self.learners:
                learner.update(self.rng, progress)
            if self.updates % OBSERVE_EVERY == 1:
                self.layer.refresh()  # the spreads have moved

    def metrics(self) -> dict[str, float]:
        name, found = self.layer.name, {}
        for member, success in zip(self.replay.members, self.replay.success(), strict=True):
            if not np.isnan(success):
                found[f"modules/{name}/{member.name}/success"] = float(success)
        for learner in self.learners if self.updates else ():
            for metric, values in learner.metrics().items():
                for member, value in zip(learner.members, values.tolist(), strict=True):
                    found[f"modules/{name}/{member.name}/{metric}"] = value
        found[f"train/{name}/epsilon"] = self.explorer.epsilon
        return found | ({f"train/{name}/return": float(np.mean(self.returns))} if self.returns else {})

    def publish(self) -> None:
        for learner in self.learners:
            learner.publish()

    def get_state(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "updates": self.updates,
            "returns": list(self.returns),
            "rng": self.rng.bit_generator.state,
            "held": self.explorer.held,
            "rollout": self.rollout.get_state(),
            "replay": self.replay.get_state(),
            "learners": [learner.get_state() for learner in self.learners],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.steps, self.updates, self.rng.bit_generator.state = state["steps"], state["updates"], state["rng"]
        self.returns.extend(state["returns"])
        self.explorer.held[:] = state["held"] % [self.layer.spaces.actions, self.explorer.max_repeat + 1]
        self.rollout.set_state(state["rollout"])
        self.replay.set_state(state["replay"])
        self.replay.current[self.rollout.envs.restarted] = NONE
        for learner, saved in zip(self.learners, state["learners"], strict=True):
            learner.set_state(saved)

    def finish(self) -> dict[str, Any]:
        self.publish()
        return {}

    def close(self) -> None:
        self.rollout.envs.close()
        for learner in self.learners:
            learner.stack.on_device = None
