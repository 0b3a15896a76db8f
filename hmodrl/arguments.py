"""From the arguments of `Agent` to the same plan that a config gives."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from hmodrl import schema, settings
from hmodrl.errors import UserError
from hmodrl.live import Live
from hmodrl.offline.sources import Source, lasting_name
from hmodrl.run.api import refuse
from hmodrl.run.plan import Plan, draft_plan, open_task_and_data

Environment = str | gymnasium.Env | VectorEnv | Callable[[], gymnasium.Env] | Mapping[str, Any]


def planned(
    env: Environment | None, layers: Any, experiment: str | None, data: Source | None, trust: bool, keys: dict[str, Any]
) -> Plan:
    keys = {k: x.model_dump(exclude_unset=True) if isinstance(x, schema.Settings) else x for k, x in keys.items()}
    keys = {key: value for key, value in keys.items() if value is not None}
    refuse(keys, "steps|updates", "is an argument of learn.")
    if layers is not None and experiment is not None:
        raise UserError("Give layers or an experiment, not both.")
    where = {} if env is None and data is not None else env_keys(env)
    task, given = (None, None) if experiment else open_task_and_data(schema.parse(settings.Env, where, "env"), data)
    if layers is None:
        from hmodrl.cli.presets import preset  # only now: it imports OmegaConf

        name = experiment or ("per_objective" if task and task.spaces.rewards > 1 else "dqn")
        whole = preset(name, keys | {"env": {"id": None} | where})
    else:
        whole = keys | {"env": where, "layers": _stacked(layers)}
    config = schema.parse(settings.Config, whole | {"data": lasting_name(data)})
    config = config.with_typed(keys) if layers is None else config
    if task is None:
        task, given = open_task_and_data(config.env, data)
    return replace(draft_plan(config, replace(task, parked={}), trust), data=given)


def env_keys(env: Environment | None) -> dict[str, Any]:
    if isinstance(env, str):
        return {"id": env}
    if isinstance(env, Mapping):
        return dict(env)
    if not (callable(env) or isinstance(env, gymnasium.Env | VectorEnv)):
        raise UserError(f"env must be an id, a Gymnasium environment or a callable that makes one, and is {env!r:.60}.")
    return {"factory": Live(env)}


def _stacked(layers: Any) -> Any:
    """Each layer is under the one listed before it, unless any says otherwise."""
    if isinstance(layers, settings.Layer):
        return {"main": layers}
    if not isinstance(layers, Mapping) or not all(isinstance(layer, settings.Layer) for layer in layers.values()):
        raise UserError("layers must be a Layer, or a dict of them by name from the top down.")
    if any(layer.above for layer in layers.values()):
        return dict(layers)
    return {name: layers[name].model_copy(update={"above": above}) for above, name in pairwise([None, *layers])}
