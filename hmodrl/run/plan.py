"""Checks a config against its environment, and settles all that it leaves open, before any training."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from hmodrl import kinds, schema, settings
from hmodrl.config.build import build
from hmodrl.config.expand import expand
from hmodrl.config.loading import AIMS
from hmodrl.envs.grid import read_grid
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.run import TRAINING
from hmodrl.run import data as offline
from hmodrl.run.preferring import require_answerable
from hmodrl.vector.inertia import measured_hold
from hmodrl.vector.task import Task, inspect_task

TABLES = kinds.built_in("module").keys() - {"dqn"}
TABLE_STEPS = 10_000  # of a stage that trains one, where the config lists no stages
NOTHING_LEARNS = (
    "there is nothing to train: every module is frozen, or is of a kind that only acts. "
    "To train a network of your own, make it the `encoder` of a DQN module."
)


@dataclass(frozen=True)
class Plan:
    config: settings.Config  # expanded, with only the stages that have work
    task: Task
    hierarchy: Hierarchy
    data: offline.Data | None = None

    def job(self, index: int, folder: Path, start: int = 0) -> Job:
        config, stage = self.config, (self.config.stages or [])[index]
        layer = self.hierarchy[stage.layer]
        return Job(
            hierarchy=self.hierarchy,
            layer=layer,
            members=stage_members(stage, layer),
            task=stage_task(stage, config, self.task),
            own_task=stage.own_task,
            settings=schema.changed(config.trainer, stage.trainer, "trainer"),
            steps=stage.updates or stage.steps,
            seed=(config.seed, TRAINING, index),
            device=config.device,
            folder=folder,
            start=start,
            data=self.data,
            preference=config.preference,
            at_least=config.at_least,
        )

    def check_stages(self) -> None:
        """What a late stage would refuse must not cost the time of the earlier ones."""
        for index, stage in enumerate(self.config.stages or []):
            kinds.adapted(trainer_maker(stage), Trainer).check(self.job(index, Path()))

    def budgeted(self, steps: int | None, taken: Sequence[int] = ()) -> "Plan":
        """With `steps` shared out among the stages, on top of those that each has `taken`."""
        stages = list(self.config.stages or [])
        stepping = {index: stage for index, stage in enumerate(stages) if not stage.updates}
        wanted = [stage.steps for stage in stepping.values()]
        shares = share_out(steps or sum(wanted), wanted, [stage.at_least for stage in stepping.values()])
        for (index, stage), share, before in zip(stepping.items(), shares, chain(taken, repeat(0)), strict=False):
            stages[index] = stage.model_copy(update={"steps": share + before, "at_least": 1})
        return self.with_stages(stages)

    def with_stages(self, stages: list[settings.Stage]) -> "Plan":
        return replace(self, config=self.config.model_copy(update={"stages": stages}))


def trainer_maker(stage: settings.Stage) -> Any:
    return kinds.find("trainer", offline.offline_kind(stage) if stage.updates else stage.kind, "stages")


def trainer_class(stage: settings.Stage) -> Any:
    return kinds.adapted(kinds.find("trainer", stage.kind, "stages"), Trainer)


def chooses_settings(config: settings.Config) -> bool:
    """Whether some settings may be known only once it has trained."""
    return any(stage.kind != "dqn" and trainer_class(stage).chooses for stage in config.stages or ())


def open_task(env: settings.Env) -> Task:
    """A map file becomes its rows, so that a saved run needs no other file."""
    source = env.args.get("map", env.map)
    if source is not None and (env.id or "").startswith("hmodrl/"):
        args = {key: value for key, value in env.args.items() if key != "map"}
        env = env.model_copy(update={"map": list(read_grid(env.map or source).rows), "args": args})
    return inspect_task(env)


def open_task_and_data(env: settings.Env, source: offline.Source | None) -> tuple[Task, offline.Data | None]:
    if source is not None and not (env.id or env.factory):
        return offline.without_environment(env, source)
    return (task := open_task(env)), offline.data_for(source, task.spaces)


def make_plan(config: settings.Config, trust: bool) -> Plan:
    """Each stage has its exact steps."""
    task, data = open_task_and_data(config.env, config.data)
    plan = replace(draft_plan(config, task, trust), data=data)
    if config.steps and not plan.config.stages and (config.typed is None or "steps" in config.typed):
        raise UserError(f"steps={config.steps}, but {NOTHING_LEARNS}")
    return plan.with_stages(offline.all_stages(plan.config, task)).budgeted(config.steps)


def draft_plan(config: settings.Config, task: Task, trust: bool) -> Plan:
    """Each stage has the steps that it would like."""
    removed = {name: {key for key, x in layer.modules.items() if x is None} for name, layer in config.layers.items()}
    layers = {
        k: x.model_copy(update={"hold": measured_hold(task)}) for k, x in config.layers.items() if x.hold == "auto"
    }
    config = config.model_copy(update={"layers": config.layers | layers})
    events = config.events or next((list(task.events) for x in config.layers.values() if x.module_per == "event"), None)
    config = expand(
        config.model_copy(update={"env": task.config, "events": events or None}), task.spaces, task.targets, trust
    )
    return staged(config, task, build(config, task.spaces), removed)


def staged(config: settings.Config, task: Task, hierarchy: Hierarchy, removed: Mapping[str, set[str]]) -> Plan:
    """A stage may name the modules that were `removed` from its layer."""
    stages, kept = _default_stages(config, hierarchy) if config.stages is None else config.stages, {}
    for index, stage in enumerate(stages):
        layer, where = hierarchy[stage.layer], f"stages.{index}"
        if stage.modules is not None:
            stage = stage.model_copy(
                update={"modules": _named(stage.modules, layer, removed.get(layer.name, ()), where)}
            )
        _check(stage, config, task, layer, where)
        if _has_work(stage, layer):
            steps = max(stage.steps * (_classes(task, stage.per, where) if stage.per else 1), stage.at_least)
            kept[index] = stage.model_copy(update={"steps": steps, "per": None})
    _require_effect(config, hierarchy, kept)
    if task.copies not in (None, config.trainer.num_envs) and "trainer.num_envs" in (config.typed or ()):
        raise UserError(
            f"trainer.num_envs would have no effect, because the environment is already made, with {task.copies}. "
            "Give an id or a callable that makes one, or set env.num_envs."
        )
    require_answerable(config, task.spaces, kept.values())
    return Plan(config.model_copy(update={"stages": list(kept.values())}), task, hierarchy)


def _default_stages(config: settings.Config, hierarchy: Hierarchy) -> list[settings.Stage]:
    """From the bottom up: each kind of module of a layer, and then its gate, if that learns and was not loaded."""
    found = []
    for layer in hierarchy.layers[::-1]:
        for kind in dict.fromkeys(filter(None, (member.module.trainer for member in layer.members))):
            stage = settings.Stage(layer=layer.name, kind=kind)
            found.append(stage if kind == "dqn" else stage.model_copy(update={"steps": TABLE_STEPS}))
        if layer.gate.trainer and (gate := config.layers[layer.name].gate) and not gate.args.get("load"):
            found.append(settings.Stage(layer=layer.name, kind=layer.gate.trainer))
    return found


def _named(patterns: list[str], layer: Layer, removed: Collection[str], where: str) -> list[str]:
    found = []
    for pattern in patterns:
        names = [pattern] if pattern in layer.names else fnmatch.filter(layer.names, pattern)
        if not names and pattern not in removed:
            raise UserError(f"{where}.modules: {layer.name} has no module {pattern!r}. {choices(pattern, layer.names)}")
        found += names
    return found


def _classes(task: Task, name: str, where: str) -> int:
    if not (part := task.spaces.part(name)).classes:
        raise UserError(f"{where}.per needs a part with classes, and {name} is {part}. Set it to null.")
    return part.classes


def _require_effect(config: settings.Config, hierarchy: Hierarchy, stages: dict[int, settings.Stage]) -> None:
    """Refuse a typed key that nothing would read."""
    typed, members = config.typed or (), [(x, m) for x in hierarchy.layers for m in x.members]
    unread: dict[str, list[str]] = {}
    for key in schema.under(typed, "stages"):
        if (index := [*key.split("."), ""][1]).isdecimal() and key.count(".") > 1 and int(index) not in stages:
            unread["that stage has nothing to train"] = [key]
    for_any = {"trainer.checkpoint_every", "trainer.keep_best"} if stages else set()
    if (keys := schema.under(set(typed) - for_any, "trainer")) and not any(
        trainer_class(stage).reads_settings for stage in stages.values()
    ):
        unread["no stage trains a network"] = keys
    if not any(m.settings.load is None and m.settings.kind not in TABLES for _, m in members):
        unread["every module is loaded or has no network"] = schema.under(typed, "network")
    for layer, member in members:
        if member.settings.kind in TABLES:
            keys = [f"layers.{layer.name}.modules.{member.name}.{key}" for key in ("network", *AIMS)]
            unread[f"{member.name} is of the kind {member.settings.kind}"] = schema.under(typed, *keys)
    for reason, keys in unread.items():
        if keys:
            raise UserError(f"{keys[0]} would have no effect, because {reason}.")


def share_out(budget: int, wanted: list[int], floors: list[int]) -> list[int]:
    """In proportion to `wanted`. A budget that is cut keeps the floors, while they take at most half of it."""
    if not 2 * sum(floors) <= budget < sum(wanted):
        floors = [0] * len(wanted)
    spare, above = budget - sum(floors), sum(wanted) - sum(floors)
    return [max(1, floor + spare * (want - floor) // above) for want, floor in zip(wanted, floors, strict=True)]


def stage_env(stage: settings.Stage, env: settings.Env, where: str = "stage") -> settings.Env:
    changes: dict[str, Any] = {"id": None, "factory": None} if stage.env.keys() & {"id", "factory"} else {}
    if stage.env.keys() & {"wrappers", "id", "factory"} and env.statistics:
        changes["statistics"] = None
    return schema.changed(env, changes | stage.env, f"{where}.env")


def stage_task(stage: settings.Stage, config: settings.Config, task: Task, where: str = "stage") -> Task:
    return replace(open_task(stage_env(stage, config.env, where)), parked=task.parked) if stage.env else task


def stage_members(stage: settings.Stage, layer: Layer) -> list[Member]:
    named = [member for member in layer.members if stage.modules is None or member.name in stage.modules]
    return [member for member in named if not member.settings.frozen]


def _has_work(stage: settings.Stage, layer: Layer) -> bool:
    members = stage_members(stage, layer)
    if stage.kind == "dqn":  # known without importing the trainer, and with it torch
        return any(member.settings.kind == "dqn" for member in members)
    return bool(members) or not trainer_class(stage).needs_members


def _check(stage: settings.Stage, config: settings.Config, task: Task, layer: Layer, where: str) -> None:
    schema.changed(config.trainer, stage.trainer, f"{where}.trainer")
    if stage.args or stage.kind != "dqn":
        kinds.checked_args(kinds.find("trainer", stage.kind, where), stage.args, f"{where}.args", ("job",))
    own = stage_task(stage, config, task, where)
    if stage.kind != "dqn":
        try:
            trainer_class(stage).check_stage(layer, own, stage.args)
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
