"""The keys `data` and `updates`, in a run."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hmodrl import kinds, schema, settings
from hmodrl.data.dataset import Dataset
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.trainer import Trainer
from hmodrl.offline.sources import Source as Source
from hmodrl.offline.sources import read_dataset
from hmodrl.spaces import Spaces
from hmodrl.vector.task import Task

Data = Callable[[], Dataset]  # reads it when it is first needed

UPDATES = 50_000  # as many as a run of the default steps makes
FOR_STEPS_ONLY = (
    "num_envs", "replay_ratio", "updates_per_round", "overlap", "replay_size", "warmup", "n_step", "epsilon_start",
    "epsilon", "explore_share", "max_repeat", "control", "turn_steps", "fatigue", "keep_best", "trace_decay",
)  # fmt: skip


def data_for(source: Source | None, spaces: Spaces) -> Data | None:
    return None if source is None else functools.cache(lambda: read_dataset(source).fitted_to(spaces))


def without_environment(env: settings.Env, source: Source) -> tuple[Task, Data]:
    """All that is known of the task is what the data shows."""
    if idle := env.model_dump(exclude_defaults=True).keys() - {"reward_names", "one_hot", "statistics"}:
        raise UserError(f"env.{min(idle)} would have no effect, because there is data and no env.id or env.factory.")
    data = read_dataset(source)
    if names := env.reward_names:
        if not len(set(names)) == len(names) == max(data.spaces.rewards, 1):
            raise UserError(f"env.reward_names needs {max(data.spaces.rewards, 1)} different names, and is {names}.")
        data = data.fitted_to(data.spaces.model_copy(update={"reward_names": tuple(names)}))
    return absent(data.spaces), lambda: data


def absent(spaces: Spaces) -> Task:
    return Task(settings.Env(), spaces, {}, (), None, 0.0)


def offline_kind(stage: settings.Stage) -> str:
    if kind := kinds.adapted(kinds.find("trainer", stage.kind, "stages"), Trainer).from_data:
        return kind
    raise UserError(
        f"The {stage.kind} stage of {stage.layer} needs steps in an environment, and cannot learn from data."
    )


def offline_stages(stages: list[settings.Stage], updates: int | None, steps_follow: bool) -> list[settings.Stage]:
    """The same work, done from data. What learns shares out the updates. What real steps will check is left to them."""
    learning, found = [], []
    for stage in stages:
        try:
            kind = offline_kind(stage)
        except UserError:
            if not steps_follow:
                raise
            continue
        if kinds.adapted(kinds.find("trainer", kind, "stages"), Trainer).needs_members:
            learning.append(stage)
        elif not steps_follow:
            found.append(stage.model_copy(update={"updates": 1}))
    if not learning and (updates or not found):
        raise UserError("No module can learn from the data: each is frozen, or is not a DQN module.")
    each = max((updates or UPDATES) // max(len(learning), 1), 1)
    return [stage.model_copy(update={"updates": each}) for stage in learning] + found


def online_stages(stages: list[settings.Stage]) -> list[settings.Stage]:
    """Those that take steps. A run that learned from data alone can go on as it would have without."""
    return [x for x in stages if not x.updates] or [x.model_copy(update={"updates": None}) for x in stages]


def all_stages(config: settings.Config, task: Task) -> list[settings.Stage]:
    """With `data`, a run learns from that first. It then takes steps only if `steps` was given with it."""
    stages, typed = config.stages or [], config.typed or frozenset()
    if config.data is None:
        _refuse(["updates"] if config.updates else schema.under(typed, "trainer.conservative"), "there is no `data`")
    elif any(stage.updates for stage in stages):
        _refuse(schema.under(typed, "updates"), "the stages have their own")
    elif config.steps and ("steps" in typed or "data" not in typed):
        stages = offline_stages(stages, config.updates, True) + stages
    else:
        stages = offline_stages(stages, config.updates, False)
    if all(stage.updates for stage in stages):
        keys = ["keep_experience", *(f"trainer.{key}" for key in FOR_STEPS_ONLY), "eval.checks", "eval.check_episodes"]
        _refuse(schema.under(typed, *keys) if config.data else [], "the run learns from data, and takes no steps")
    else:
        require_environment(task)
    if not task.exists:
        _refuse(schema.under(typed, "eval"), "there is no environment")
    return stages


def require_environment(task: Task) -> None:
    if not task.exists:
        raise UserError("Steps need an environment, and there is only data. Give an env, or `updates` and no steps.")


def _refuse(keys: list[str], reason: str) -> None:
    if keys:
        raise UserError(f"{keys[0]} would have no effect, because {reason}.")


def estimated(hierarchy: Hierarchy, source: Data | None, seed: int) -> dict[str, Any]:
    """In the place of the `eval` object of real episodes."""
    if source is None:
        raise UserError("The agent has no environment to be scored in, and no `data` to estimate its return from.")
    from hmodrl.offline.estimate import choices, estimate, usable  # only now: it imports torch

    data = usable(source(), rng := np.random.default_rng(seed))
    return estimate(choices(hierarchy, data)[None], data, rng)[0].summary(data)
