"""Makes one environment from its settings, and finds out what it offers."""

import importlib
import importlib.util
import inspect
import time
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from hmodrl import settings
from hmodrl.errors import UserError
from hmodrl.kinds import import_code
from hmodrl.spaces import MASK, Part, Spaces, describe

EXTRAS = ("mo_gymnasium", "minigrid")  # imported only when an id is not yet registered
CODES = 11  # of MiniGrid's objects


def make_env(config: settings.Env, render_mode: str | None = None) -> gymnasium.Env:
    if (config.id is None) == (config.factory is None):
        raise UserError("Name the environment with either env.id, such as CartPole-v1, or env.factory.")
    named = {"map": config.map, "order": config.order, "render_mode": render_mode}
    args = config.args | {key: value for key, value in named.items() if value is not None}
    try:
        env = _from_id(config.id, args, config.max_steps) if config.id else _from_factory(config, args)
        for wrapper in config.wrappers:
            env = import_code(wrapper.kind)(env, **wrapper.args)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError, AssertionError) as error:
        if isinstance(error, UserError):
            raise
        hint = "\nMO-Gymnasium and MiniGrid ids need hmodrl's extras mo and minigrid."
        reason = (repr(error) if isinstance(error, KeyError) else str(error)).split(" was raised from")[0]
        unknown = isinstance(error, gymnasium.error.NameNotFound)
        raise UserError(f"Cannot make {config.id or config.factory}: {reason}{hint * unknown}") from error
    return env


def _from_id(env_id: str, args: dict[str, Any], max_steps: int | None) -> gymnasium.Env:
    if ":" in env_id:
        import_code(env_id.split(":")[0] + ":")
    for extra in EXTRAS:
        if ":" not in env_id and env_id not in gymnasium.registry and importlib.util.find_spec(extra):
            importlib.import_module(extra)
    return gymnasium.make(env_id, max_episode_steps=max_steps, disable_env_checker=True, **args)


def _from_factory(config: settings.Env, args: dict[str, Any]) -> gymnasium.Env:
    factory = import_code(str(config.factory))
    takes = inspect.signature(factory).parameters
    if "render_mode" not in takes and not any(p.kind is p.VAR_KEYWORD for p in takes.values()):
        args.pop("render_mode", None)
    env = factory(**args)
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"env.factory must return a gymnasium.Env, and {config.factory} gave {env!r:.60}.")
    return gymnasium.wrappers.TimeLimit(env, config.max_steps) if config.max_steps else env


def action_mask(env: gymnasium.Env, info: dict[str, Any]) -> Any:
    """The mask in `info`, as in Taxi, or from an `action_masks` method, as in sb3-contrib."""
    return info[MASK] if MASK in info else env.get_wrapper_attr("action_masks")()


@dataclass(frozen=True)
class Task:
    """An environment's settings, and all that can be known of it without learning."""

    config: settings.Env
    spaces: Spaces
    targets: dict[str, dict[str, Any]]  # named states to reach, from the environment's `targets`
    action_names: tuple[str, ...]
    time_limit: int | None
    step_seconds: float


def inspect_task(config: settings.Env) -> Task:
    """Make the environment and take one step, which shows the shape of the reward and whether it has masks."""
    with make_env(config) as env:
        spaces = describe(env.observation_space, env.action_space)
        obs, info = env.reset(seed=0)
        parts, mask = dict(spaces.parts), [True]
        if type(env.unwrapped).__module__.startswith("minigrid"):
            parts |= {n: _as_codes(p) for n, p in parts.items() if p.kind == "image" and p.read(obs).max() < CODES}
        if MASK in parts:
            mask = parts[MASK].read(obs)
        elif MASK in info or env.has_wrapper_attr("action_masks"):
            parts[MASK], mask = Part(kind="flags", shape=(spaces.actions,)), action_mask(env, info)
        started = time.perf_counter()
        reward: Any = env.step(spaces.first_action + int(np.argmax(mask)))[1]
        seconds = time.perf_counter() - started
        spaces = spaces.model_copy(update={"parts": parts, "rewards": np.size(reward) if np.ndim(reward) else 0})
        targets, names = (_offered(env, name) for name in ("targets", "action_names"))
        limit = config.max_steps or (env.spec.max_episode_steps if env.spec else None)
    return Task(config, spaces, targets if isinstance(targets, dict) else {}, tuple(names or ()), limit, seconds)


def _as_codes(part: Part) -> Part:
    """MiniGrid declares its view as an image, though it holds the codes of objects, colours and states."""
    return part.model_copy(update={"kind": "classes", "classes": CODES})


def _offered(env: gymnasium.Env, name: str) -> Any:
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def optimum(task: Task) -> float | None:
    """The exact best mean return, from an environment with an `optimum(steps)` method."""
    with make_env(task.config) as env:
        method = _offered(env, "optimum")
        best = method(task.time_limit) if callable(method) and task.time_limit else None
    return best
