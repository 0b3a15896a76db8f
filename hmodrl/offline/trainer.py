"""Deep Q-learning from a dataset, with no step in any environment."""

from dataclasses import replace
from typing import Any

import numpy as np

from hmodrl.data.collector import COVERED
from hmodrl.data.dataset import STREAMS, Dataset
from hmodrl.dqn.device import require_device
from hmodrl.dqn.trainer import ReplayLearning, layer_collector
from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job
from hmodrl.offline.coverage import covered
from hmodrl.spaces import Part

ROUND = 64  # updates between the run's chores


class DataTrainer(ReplayLearning):
    """The replay buffer holds the whole dataset. Its `steps` are updates."""

    keeps_best = False

    def __init__(self, job: Job) -> None:
        data, rng = self._data(job), np.random.default_rng(job.seed)
        if job.settings.conservative:
            parts = data.spaces.parts | {COVERED: Part(kind="flags", shape=(data.spaces.actions,))}
            spaces = data.spaces.model_copy(update={"parts": parts})
            data = replace(data, spaces=spaces, obs=data.obs | {COVERED: covered(data, rng)})
        # A round size lets datasets of about one size share a compiled update.
        own = {"replay_size": 2 ** (len(data) + STREAMS).bit_length(), "n_step": 1, "num_envs": 1}
        job = replace(
            job, task=replace(job.task, spaces=data.spaces, shared=None), settings=job.settings.model_copy(update=own)
        )
        collector, _ = layer_collector(job)
        collector.add_all(data)
        collector.require_info_keys(f"the data {data.name}")
        super().__init__(job, collector, rng, job.steps)

    @staticmethod
    def _data(job: Job) -> Dataset:
        if job.data is None:
            raise UserError("A stage with `updates` learns from `data`, and there is none.")
        if job.layer is not job.hierarchy.layers[-1]:
            raise UserError(
                f"Only the lowest layer can learn from data, which does not say what {job.layer.name} chose. "
                "Load or freeze its modules, or give it `steps` in the environment."
            )
        return job.data()

    @staticmethod
    def check(job: Job) -> None:
        require_device(job.device)
        DataTrainer._data(job)

    @property
    def steps(self) -> int:  # type: ignore[override]
        return self.updates

    @property
    def done(self) -> bool:
        return self.updates >= self.job.steps

    def step(self) -> None:
        self.learn(min(ROUND, self.job.steps - self.updates), self.updates / self.job.steps)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"updates": self.updates, "rows": len(self.collector.replay)}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["rows"] != len(self.collector.replay):
            raise UserError("The data has changed since the run began to learn from it.")
        super().set_state(state)
        self.updates = state["updates"]
