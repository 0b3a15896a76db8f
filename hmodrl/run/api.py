"""What `import hmodrl` offers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium

from hmodrl import settings
from hmodrl.config.build import build
from hmodrl.config.expand import expand
from hmodrl.errors import UserError
from hmodrl.hierarchy.agent import Agent
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.run.folder import CHECKPOINT, SUMMARY, claimed, locked, open_run, save_config, save_hierarchy
from hmodrl.run.machine import using_threads
from hmodrl.run.plan import Plan, make_plan, with_map_inside
from hmodrl.run.training import Training, score
from hmodrl.spaces import Spaces
from hmodrl.storage import inside, read_json, read_tree
from hmodrl.vector.make import inspect_task, make_env

Overrides = Mapping[str, Any] | None
FOR_TRAINING_ONLY = ("steps", "trainer", "network", "stages", "log_points")


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]


def train(
    config: settings.Config | Mapping[str, Any],
    folder: str | Path | None = None,
    trust: bool = False,
    progress_bar: bool = True,
) -> Result:
    """Train, score and save a run. Without `folder`, it goes into a new one under outputs/."""
    return start(make_plan(settings.parse(settings.Config, config), trust), folder, progress_bar)


def start(plan: Plan, folder: str | Path | None, progress_bar: bool = True) -> Result:
    plan.check_stages()
    with claimed(Path(folder).expanduser() if folder else None, plan.config.name) as path:
        save_hierarchy(path, plan.hierarchy)
        save_config(path, plan.config, plan.task.spaces)
        return Result(path, Training(plan, path, None, progress_bar).run())


def resume(run: str | Path, trust: bool = False, progress_bar: bool = True) -> Result:
    """Go on with an interrupted run, from its last checkpoint. A finished run is left as it is."""
    saved = open_run(run, trust)
    if (saved.folder / SUMMARY).exists():
        return Result(saved.folder, read_json(inside(saved.folder, SUMMARY)))
    plan, file = make_plan(saved.config, trust), inside(saved.folder, CHECKPOINT)
    with locked(saved.folder):
        checkpoint = read_tree(file) if file.exists() else None
        return Result(saved.folder, Training(plan, saved.folder, checkpoint, progress_bar).run())


def reopen(run: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None) -> Plan:
    """A saved hierarchy, changed by `overrides`, in its environment."""
    for key in overrides or ():
        if key.lstrip("+").split(".")[0] in FOR_TRAINING_ONLY:
            raise UserError(f"{key} only matters in training. To set how long to evaluate, use eval.episodes.")
    config = open_run(run, trust, overrides, point).config
    task = inspect_task(with_map_inside(config.env))
    config = expand(config, task.spaces, task.targets, trust)
    return Plan(config.model_copy(update={"env": task.config}), task, _ready(config, task.spaces))


def _ready(config: settings.Config, spaces: Spaces) -> Hierarchy:
    for name, layer in config.layers.items():
        for key, module in layer.modules.items():
            if module and module.kind == "dqn" and module.load is None:
                raise UserError(f"layers.{name}.modules.{key} has never been trained. Give it a `load`.")
    return build(config, spaces)


def evaluate(
    run: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None
) -> dict[str, Any]:
    """Score a saved run. `overrides` maps dotted keys to values, and the run is left as it was."""
    plan = reopen(run, overrides, trust, point)
    with using_threads(plan.config.threads):
        return score(plan)


def load(run: str | Path, point: int | None = None, trust: bool = False, overrides: Overrides = None) -> Agent:
    """The agent of a saved run, or of one point of its front. No environment is made."""
    saved = open_run(run, trust, overrides, point)
    return Agent(_ready(expand(saved.config, saved.spaces, {}, trust), saved.spaces), saved.spaces, saved.config.seed)


def save(
    run: str | Path, folder: str | Path, overrides: Overrides = None, trust: bool = False, point: int | None = None
) -> Result:
    """Write a saved run, changed by `overrides` or at one point of its front, as a finished run of its own."""
    plan = reopen(run, overrides, trust, point)
    return start(replace(plan, config=plan.config.model_copy(update={"stages": []})), folder, progress_bar=False)


def load_env(run: str | Path, trust: bool = False, render_mode: str | None = None) -> gymnasium.Env:
    """A run's task as it is evaluated: its own starts, time limit and reward."""
    config = open_run(run, trust).config
    env = make_env(config.env, render_mode)
    limited = config.env.max_steps or (env.spec and env.spec.max_episode_steps)
    return env if limited else gymnasium.wrappers.TimeLimit(env, config.eval.max_steps)
