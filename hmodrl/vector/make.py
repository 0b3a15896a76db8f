"""Makes one environment from its settings."""

import importlib
import importlib.util
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from hmodrl import settings
from hmodrl.errors import UserError
from hmodrl.live import Live, import_code, opened

# Packages that register environments, tried in turn for an id that is not yet known: the module, and what to call.
REGISTRARS = {
    "mo_gymnasium": None,
    "minigrid": None,
    "ale_py": None,
    "minatar.gym": "register_envs",
    "gymnasium_robotics": None,
}


def make_env(config: settings.Env, render_mode: str | None = None) -> Any:
    """A `gymnasium.Env` or a `VectorEnv`. It is new, unless the factory is an environment or keeps giving one."""
    if (config.id is None) == (config.factory is None):
        raise UserError("Name the environment with either env.id, such as CartPole-v1, or env.factory.")
    if config.num_envs and config.factory:
        raise UserError("env.num_envs is for an id that has a vector environment of its own, and not for a factory.")
    named = {"map": config.map, "order": config.order, "render_mode": render_mode}
    args = opened(config.args) | {key: value for key, value in named.items() if value is not None}
    try:
        env = _from_id(config.id, args, config.max_steps, config.num_envs) if config.id else _from_factory(config, args)
        for wrapper in config.wrappers:
            maker = _code(wrapper.kind)
            env = maker(env, **_as_annotated(maker, opened(wrapper.args)))
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError, AssertionError) as error:
        if isinstance(error, UserError):
            raise
        hint = "\nMO-Gymnasium and MiniGrid ids need hmodrl's extras mo and minigrid."
        reason = (repr(error) if isinstance(error, KeyError) else str(error)).split(" was raised from")[0]
        unknown = isinstance(error, gymnasium.error.NameNotFound)
        raise UserError(f"Cannot make {config.id or config.factory}: {reason}{hint * unknown}") from error
    for (wrapper, running), saved in zip(normalizers(env), config.statistics or (), strict=False):
        if np.shape(saved.get("mean", ())) == np.shape(saved.get("var", ())) == np.shape(running.mean):
            running.mean, running.var = (np.array(saved[key], running.mean.dtype) for key in ("mean", "var"))
            wrapper.update_running_mean = False
    return env


def normalizers(env: Any) -> Iterator[tuple[Any, Any]]:
    """Each wrapper that normalises by running statistics, as Gymnasium's do, with those statistics."""
    while env is not env.unwrapped:
        for name in {"obs_rms", "return_rms"} & vars(env).keys():
            yield env, getattr(env, name)
        env = env.env


def _code(kind: Any) -> Any:
    return kind.get() if isinstance(kind, Live) else import_code(kind)


def _as_annotated(maker: Callable, args: dict[str, Any]) -> dict[str, Any]:
    """A config has only lists. Each becomes the tuple or the array that the parameter's annotation asks for."""
    parameters, found = inspect.signature(maker).parameters, dict(args)
    for name, value in args.items():
        wanted = str(parameters[name].annotation).lower() if name in parameters else ""
        if isinstance(value, list) and "list" not in wanted and "sequence" not in wanted:
            found[name] = np.array(value) if "ndarray" in wanted else tuple(value) if "tuple" in wanted else value
    return found


def _from_id(env_id: str, args: dict[str, Any], max_steps: int | None, num_envs: int | None) -> Any:
    if ":" in env_id:
        import_code(env_id.split(":")[0] + ":")
    for module, function in REGISTRARS.items():
        if ":" not in env_id and env_id not in gymnasium.registry and importlib.util.find_spec(module.split(".")[0]):
            if function is None:
                importlib.import_module(module)
            elif env_id.lower().startswith(module.split(".")[0]):
                getattr(importlib.import_module(module), function)()
    spec = gymnasium.registry.get(env_id)
    if spec and spec.entry_point and any(isinstance(value, list) for value in args.values()):
        entry = spec.entry_point
        args = _as_annotated(entry if callable(entry) else gymnasium.envs.registration.load_env_creator(entry), args)
    if num_envs:
        limit: dict[str, Any] = {"max_episode_steps": max_steps} if max_steps else {}
        return gymnasium.make_vec(env_id, num_envs, "vector_entry_point", **args, **limit)
    return gymnasium.make(env_id, max_episode_steps=max_steps, disable_env_checker=True, **args)


def _from_factory(config: settings.Env, args: dict[str, Any]) -> Any:
    env = _code(config.factory)
    if isinstance(env, gymnasium.Env | VectorEnv):
        if given := args.keys() - {"render_mode"}:
            raise UserError(f"The environment is already made, so it takes no {', '.join(given)}.")
    else:
        takes = inspect.signature(env).parameters
        if "render_mode" not in takes and not any(p.kind is p.VAR_KEYWORD for p in takes.values()):
            args.pop("render_mode", None)
        env = env(**_as_annotated(env, args))
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise UserError(f"env.factory must return a gymnasium.Env, and {config.factory} gave {env!r:.60}.")
    if not config.max_steps:
        return env
    if isinstance(env, VectorEnv):
        raise UserError("env.max_steps cannot stop part of a vector environment. Make that with a time limit.")
    return gymnasium.wrappers.TimeLimit(env, config.max_steps)
