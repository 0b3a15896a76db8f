"""Whole runs, each in a folder: train, resume, evaluate and save."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium

from hmodrl import schema, settings
from hmodrl.config.build import build
from hmodrl.config.expand import expand
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.run.data import absent, data_for
from hmodrl.run.folder import SUMMARY, TENSORBOARD, claimed, locked, open_run, save_config, save_hierarchy
from hmodrl.run.plan import Plan, make_plan, open_task
from hmodrl.run.preferring import act_as_preferred, require_met
from hmodrl.run.progress import Progress, read_checkpoint, restoring
from hmodrl.run.scoring import conclude, score
from hmodrl.run.training import Callback, Training
from hmodrl.spaces import Spaces
from hmodrl.storage import inside, read_json
from hmodrl.vector.make import make_env

Overrides = Mapping[str, Any] | None
FOR_TRAINING_ONLY = (
    r"steps|updates|keep_experience|trainer|network|stages|log_points|device|eval\.(checks|check_episodes)"
    r"|layers\..+\.(module_per|blends|frozen)"
)


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]


def train(
    config: settings.Config | Mapping[str, Any],
    folder: str | Path | None = None,
    trust: bool = False,
    progress_bar: bool = True,
    callback: Callback | None = None,
) -> Result:
    """Train, score and save a run. Without `folder`, it goes into a new one under outputs/."""
    return start(make_plan(schema.parse(settings.Config, config), trust), folder, progress_bar, callback)


def start(plan: Plan, folder: str | Path | None, progress_bar: bool = True, callback: Callback | None = None) -> Result:
    plan.check_stages()
    with claimed(Path(folder).expanduser() if folder else None, plan.config.name) as path:
        save_hierarchy(path, plan.hierarchy)
        save_config(path, plan.config, plan.task.spaces)
        return _finish(plan, Progress(), path, progress_bar, callback)


def _finish(plan: Plan, progress: Progress, folder: Path, bar: bool, callback: Callback | None = None) -> Result:
    plan = Training(
        plan, progress, folder, logdir=inside(folder, TENSORBOARD), progress_bar=bar, callback=callback
    ).run()
    summary = conclude(plan, progress, folder, bar)
    require_met(summary, f"The run is saved without it, in {folder}.")
    return Result(folder, summary)


def resume(run: str | Path, trust: bool = False, progress_bar: bool = True) -> Result:
    """Go on with an interrupted run, from its last checkpoint. A finished run is left as it is."""
    saved = open_run(run, trust)
    if (saved.folder / SUMMARY).exists():
        return Result(saved.folder, read_json(inside(saved.folder, SUMMARY)))
    saved.require_harmless(stages=True)
    plan = make_plan(saved.config.model_copy(update={"steps": None}), trust)
    with locked(saved.folder):
        progress, latest = read_checkpoint(saved.folder, plan.hierarchy, plan.task.spaces.rewards)
        with restoring():
            plan.hierarchy.set_state(latest or plan.hierarchy.get_state())
        return _finish(plan, progress, saved.folder, progress_bar)


def refuse(overrides: Overrides, pattern: str, reason: str) -> None:
    for key in schema.dotted(overrides or {}):
        if re.match(rf"({pattern})(\.|$)", key):
            raise UserError(f"{key} {reason}")


def reopen(run: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None) -> Plan:
    """A saved hierarchy, changed by `overrides`, in its environment."""
    refuse(overrides, FOR_TRAINING_ONLY, "only matters in training. To set how long to evaluate, use eval.episodes.")
    saved = open_run(run, trust, overrides, point)
    if schema.under(saved.config.typed or (), "data") or not (saved.config.env.id or saved.config.env.factory):
        refuse(overrides, "env|eval", "would have no effect, because the return is estimated from data.")
        config, hierarchy = rebuilt(saved.config, saved.spaces, {}, trust)
        return Plan(config, absent(saved.spaces), hierarchy, data_for(config.data, saved.spaces))
    saved.require_harmless(stages=False)
    task = open_task(saved.config.env)
    config, hierarchy = rebuilt(saved.config, task.spaces, task.targets, trust)
    return Plan(config.model_copy(update={"env": task.config}), task, hierarchy)


def rebuilt(config: settings.Config, spaces: Spaces, targets: dict, trust: bool) -> tuple[settings.Config, Hierarchy]:
    """A saved run's config, expanded, and its hierarchy."""
    config = expand(config, spaces, targets, trust, learns=False)
    for name, layer in config.layers.items():
        for key, module in layer.modules.items():
            if module and module.kind == "dqn" and module.load is None:
                raise UserError(f"layers.{name}.modules.{key} has never been trained. Give it a `load`.")
    act_as_preferred(hierarchy := build(config, spaces), config, spaces)
    return config, hierarchy


def evaluate(
    run: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None
) -> dict[str, Any]:
    """Score a saved run. `overrides` maps dotted keys to values, and the run is left as it was."""
    refuse(overrides, "name", "only matters to a run that is saved.")
    return score(reopen(run, overrides, trust, point))


def save(
    run: str | Path, folder: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None
) -> Result:
    """Write a saved run, changed by `overrides` or at one point of its front, as a finished run of its own."""
    plan = reopen(run, overrides, trust, point)
    return start(plan.with_stages([]), folder, progress_bar=False)


def load_env(run: str | Path, trust: bool = False, render_mode: str | None = None) -> gymnasium.Env:
    """A run's task as it is evaluated: its own starts, time limit and reward."""
    saved = open_run(run, trust)
    saved.require_harmless(stages=False)
    config = saved.config
    env = make_env(config.env, render_mode)
    limited = config.env.max_steps or (env.spec and env.spec.max_episode_steps)
    return (
        env
        if limited or not isinstance(env, gymnasium.Env)
        else gymnasium.wrappers.TimeLimit(env, config.eval.max_steps)
    )
