"""Checks a config against its environment, and settles all that it leaves open, before any training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hmodrl import kinds, settings
from hmodrl.config.build import build
from hmodrl.config.expand import expand
from hmodrl.envs.grid import read_grid
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.hierarchy.trainer import Job
from hmodrl.run import TRAINING
from hmodrl.vector.make import Task, inspect_task


@dataclass(frozen=True)
class Plan:
    config: settings.Config  # expanded, with only the stages that have work, each with its exact steps
    task: Task
    hierarchy: Hierarchy

    def job(self, index: int, folder: Path) -> Job:
        config, stage = self.config, (self.config.stages or [])[index]
        layer = self.hierarchy[stage.layer]
        return Job(
            hierarchy=self.hierarchy,
            layer=layer,
            members=stage_members(stage, layer),
            task=stage_task(stage, config, self.task),
            own_task=stage.own_task,
            settings=settings.changed(config.trainer, stage.trainer, "trainer"),
            steps=stage.steps,
            seed=(config.seed, TRAINING, index),
            device=config.device,
            folder=folder,
        )

    def check_stages(self) -> None:
        """What a late stage would refuse must not cost the time of the earlier ones."""
        for index, stage in enumerate(self.config.stages or []):
            if stage.kind == "dqn":
                kinds.find("trainer", "dqn", "stages").check(self.job(index, Path()))


def with_map_inside(env: settings.Env) -> settings.Env:
    """A map file becomes its rows, so that a saved run needs no other file."""
    source = env.args.get("map", env.map)
    if source is None or not (env.id or "").startswith("hmodrl/"):
        return env
    args = {key: value for key, value in env.args.items() if key != "map"}
    return env.model_copy(update={"map": list(read_grid(env.map or source).rows), "args": args})


def make_plan(config: settings.Config, trust: bool) -> Plan:
    config = config.model_copy(update={"env": with_map_inside(config.env)})
    task = inspect_task(config.env)
    config = expand(config, task.spaces, task.targets, trust)
    hierarchy = build(config, task.spaces)
    stages = config.stages
    if stages is None:
        learns = (layer for layer in hierarchy.layers[::-1] if any(m.settings.kind == "dqn" for m in layer.members))
        stages = [settings.Stage(layer=layer.name) for layer in learns]
    for index, stage in enumerate(stages):
        _check(stage, config, task, hierarchy[stage.layer], f"stages.{index}")
    stages = [stage for stage in stages if _has_work(stage, hierarchy[stage.layer])]

    sizes = [task.spaces.part(stage.per).classes if stage.per else 1 for stage in stages]
    wanted = [max(stage.steps * size, stage.at_least) for stage, size in zip(stages, sizes, strict=True)]
    steps = share_out(config.steps or sum(wanted), wanted, [stage.at_least for stage in stages])
    stages = [
        stage.model_copy(update={"steps": n, "per": None, "at_least": 1})
        for stage, n in zip(stages, steps, strict=True)
    ]
    return Plan(config.model_copy(update={"stages": stages}), task, hierarchy)


def share_out(budget: int, wanted: list[int], floors: list[int]) -> list[int]:
    """In proportion to `wanted`. A budget that is cut keeps the floors, while they take at most half of it."""
    if not 2 * sum(floors) <= budget < sum(wanted):
        floors = [0] * len(wanted)
    spare, above = budget - sum(floors), sum(wanted) - sum(floors)
    return [max(1, floor + spare * (want - floor) // above) for want, floor in zip(wanted, floors, strict=True)]


def stage_task(stage: settings.Stage, config: settings.Config, task: Task, where: str = "stage") -> Task:
    if not stage.env:
        return task
    changes: dict[str, Any] = {"id": None, "factory": None} if stage.env.keys() & {"id", "factory"} else {}
    return inspect_task(with_map_inside(settings.changed(config.env, changes | stage.env, f"{where}.env")))


def stage_members(stage: settings.Stage, layer: Layer) -> list[Member]:
    named = [member for member in layer.members if stage.modules is None or member.name in stage.modules]
    return [member for member in named if not member.settings.frozen]


def _has_work(stage: settings.Stage, layer: Layer) -> bool:
    members = stage_members(stage, layer)
    if stage.kind == "dqn":  # known without importing the trainer, and with it torch
        return any(member.settings.kind == "dqn" for member in members)
    return bool(members) or not getattr(kinds.find("trainer", stage.kind, "stages"), "needs_members", True)


def _check(stage: settings.Stage, config: settings.Config, task: Task, layer: Layer, where: str) -> None:
    settings.changed(config.trainer, stage.trainer, f"{where}.trainer")
    if stage.args or stage.kind != "dqn":
        kinds.checked_args(kinds.find("trainer", stage.kind, where), stage.args, f"{where}.args", ("job",))
    if stage.modules and not set(stage.modules) & set(layer.names):
        layer.member(stage.modules[0])
    own = stage_task(stage, config, task, where)
    if stage.kind != "dqn" and (check := getattr(kinds.find("trainer", stage.kind, where), "check_stage", None)):
        try:
            check(layer, own, stage.args)
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
    outputs = layer.spaces.outputs
    if stage.own_task and (own.spaces.actions != layer.spaces.actions or own.action_names not in ((), outputs)):
        actions = ", ".join(own.action_names) or own.spaces.actions
        raise UserError(f"{where}: the task's actions ({actions}) are not the outputs {', '.join(outputs)}.")
    offered = layer.spaces.model_copy(update={"parts": own.spaces.parts})
    for member in layer.members:
        if stage.kind == "dqn" and not member.spaces.fits(offered):
            raise UserError(
                f"{where}.env does not fit {member.name}.\n  It needs {member.spaces}.\n  Here is {offered}."
            )
