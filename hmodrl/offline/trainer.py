"""Deep Q-learning from a dataset, with no step in any environment."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from hmodrl.data.collector import COVERED, OUTLYING, Collector
from hmodrl.data.dataset import STREAMS, Dataset
from hmodrl.dqn.device import require_device
from hmodrl.dqn.trainer import ReplayLearning, layer_collector
from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job
from hmodrl.offline.coverage import covered, outlying
from hmodrl.offline.doubt import doubts
from hmodrl.spaces import Part

GAP = 0.7  # no step corrects an error in the values, so they need wide gaps between actions
ROUND = 64  # updates between the run's chores
TRIAL, COMPARED = 1000, 2000  # the fewest updates of a trial on half the data; the rows at which two are compared


class DataTrainer(ReplayLearning):
    """The replay buffer holds the whole dataset. Its `steps` are updates."""

    keeps_best = False

    def __init__(self, job: Job) -> None:
        data, rng = self._data(job), np.random.default_rng(job.seed)
        if job.settings.conservative:
            found = {COVERED: covered(data, rng), OUTLYING: outlying(data, rng)[:, None]}
            parts = data.spaces.parts | {name: Part(kind="flags", shape=x.shape[1:]) for name, x in found.items()}
            data = replace(data, spaces=data.spaces.model_copy(update={"parts": parts}), obs=data.obs | found)
        # A round size lets datasets of about one size share a compiled update.
        own: dict[str, Any] = {"replay_size": 2 ** (len(data) + STREAMS).bit_length(), "n_step": 1, "num_envs": 1}
        own |= {"trace_decay": None, "gap": GAP if job.settings.gap is None else job.settings.gap}
        job = replace(
            job, task=replace(job.task, spaces=data.spaces, shared=None), settings=job.settings.model_copy(update=own)
        )
        job.layer.mixture = job.layer.checked = None
        collector, _ = layer_collector(job)
        collector.add_all(data)
        super().__init__(job, collector, rng, job.steps)
        self.collector.require_info_keys(f"the data {data.name}")
        self.data, self.doubts = data, None if job.settings.conservative else np.zeros(0)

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
        if self.doubts is None:
            self._take_up(self._doubts())
        self.learn(min(ROUND, self.job.steps - self.updates), self.updates / self.job.steps)

    def _doubts(self) -> np.ndarray:
        """Two short trials, one on each half of the episodes, after which the modules are as they were."""
        job, data, found = self.job, self.data, []
        if len(data.lengths) < 2:
            return np.ones(len(self.collector.members))
        updates = min(job.steps, max(job.steps // 4, TRIAL))
        faster = {"target_every": max(job.settings.target_every * updates // job.steps, 1)}  # for as many backups
        rows, before = self.rng.choice(np.flatnonzero(data.acted), COMPARED), job.hierarchy.get_state()
        obs = {name: part[rows] for name, part in data.obs.items()}
        for half in np.array_split(self.rng.permutation(len(data.lengths)), 2):
            short = replace(job, settings=job.settings.model_copy(update=faster))
            collector = Collector(self.collector.stacks, data.spaces, 1, job.settings)
            collector.add_all(data.episodes(half))
            with closing(ReplayLearning(short, collector, self.rng, job.steps)) as trial:  # type: ignore[abstract]
                _set_caution(trial, np.zeros(len(collector.members)))
                for done in range(0, updates, ROUND):
                    trial.learn(ROUND, done / updates)
                trial.publish()
            found.append(job.layer.values(obs, None, np.ones(COMPARED, bool))[0][:, collector.columns])
            job.hierarchy.set_state(before)
        sizes, taken = data.spaces.branches or [data.spaces.actions], data.choices[rows].reshape(COMPARED, -1).T
        halves, covers = (np.split(x, np.cumsum(sizes)[:-1], -1) for x in (np.array(found), obs[COVERED]))
        return np.mean([doubts(*branch) for branch in zip(halves, covers, taken, strict=True)], 0)

    def _take_up(self, found: np.ndarray) -> None:
        self.doubts = found
        _set_caution(self, found)

    def metrics(self) -> dict[str, float]:
        each = zip(self.collector.members, () if self.doubts is None else self.doubts.tolist(), strict=False)
        return super().metrics() | {f"modules/{self.job.layer.name}/{m.name}/doubt": doubt for m, doubt in each}

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"updates": self.updates, "rows": len(self.data), "doubts": self.doubts}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["rows"] != len(self.data):
            raise UserError("The data has changed since the run began to learn from it.")
        super().set_state(state)
        self.updates = state["updates"]
        if self.doubts is None and state["doubts"] is not None:
            self._take_up(state["doubts"])


def _set_caution(learning: ReplayLearning, found: np.ndarray) -> None:
    ends = np.cumsum([len(learner.members) for learner in learning.learners])
    for learner, own in zip(learning.learners, np.split(found, ends[:-1]), strict=True):
        learner.set_caution(own)
