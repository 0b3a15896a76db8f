"""Finds out what an environment offers, and how it must be run."""

import time
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorEnv

from hmodrl import settings
from hmodrl.errors import UserError
from hmodrl.objectives import Transition
from hmodrl.spaces import MASK, Part, Spaces, describe
from hmodrl.vector.generators import Generators, own_randomness
from hmodrl.vector.make import make_env, normalizers

CALIBRATION_STEPS = 1000
MINIGRID_CODES = 11


@dataclass
class Shared:
    """An environment of which there are no copies. Training and evaluation take turns on it."""

    env: Any
    users: list[Any] = field(default_factory=list)  # the last has it now


@dataclass(frozen=True)
class Task:
    """An environment's settings, and all that can be known of it without learning."""

    config: settings.Env
    spaces: Spaces
    targets: dict[str, dict[str, Any]]  # named states to reach, from the environment's `targets`
    action_names: tuple[str, ...]
    time_limit: int | None
    step_seconds: float
    draws: bool = False  # from the global generator of Python or of PyTorch
    sequential: bool = False  # an episode depends on those before it, so copies of it would repeat one another
    shared: Shared | None = None
    parked: dict[Any, Any] | None = None  # if there is one, training leaves its environments open here, by seed
    keeper: Callable[[Any, Transition], None] | None = None  # is shown each batch of environments and its steps
    events: tuple[str, ...] = ()  # from the environment's `event_names`

    @property
    def exists(self) -> bool:
        """False where all that is known of the environment is a dataset."""
        return bool(self.config.id or self.config.factory)

    @property
    def copies(self) -> int | None:
        """How many run at once, if that is not ours to choose."""
        return (
            None if self.shared is None else self.shared.env.num_envs if isinstance(self.shared.env, VectorEnv) else 1
        )

    @contextmanager
    def open(self) -> Iterator[Any]:
        """One environment, to look at."""
        env = self.shared.env if self.shared else make_env(self.config)
        try:
            yield env
        finally:
            if not self.shared:
                env.close()


def offered(env: Any, name: str) -> Any:
    """An attribute of the environment or of one of its wrappers, or None."""
    if isinstance(env, VectorEnv):
        inner = getattr(env.unwrapped, "envs", [None])[0]
        return getattr(env.unwrapped, name, None) if inner is None else offered(inner, name)
    return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None


def inspect_task(config: settings.Env) -> Task:
    """Take the environment's first step twice. That shows the reward's shape, masks, and what it draws on."""
    with own_randomness([0]):
        env = make_env(config)
        other = env if isinstance(env, VectorEnv) else make_env(config)
        shared = Shared(env) if env.unwrapped is other.unwrapped else None
        try:
            return replace(_inspect(env, config), shared=shared)
        finally:
            for copy in () if shared else (env, other):
                copy.close()


def _inspect(env: Any, config: settings.Env) -> Task:
    vector = isinstance(env, VectorEnv)
    seen, acts = (env.single_observation_space, env.single_action_space) if vector else _spaces_of(env)
    spaces = describe(seen, acts, config.one_hot)
    if config.statistics and not any(normalizers(env)):
        raise UserError("env.statistics is for normalising wrappers, and the environment has none.")
    if config.statistics != []:
        config = _calibrated(env, config, spaces)
    with own_randomness([0]):
        before, (first, seconds) = Generators.state(), _first_step(env, spaces)
        draws = not data_equivalence(before, Generators.state(), exact=True)
    with own_randomness([0]):
        again, seconds_again = _first_step(env, spaces)
    seconds = min(seconds, seconds_again)  # one stall of the machine must not send a fast environment to workers
    parts, reward, masked = first
    reward = reward[0] if vector else reward

    found = {name: _as_seen(env, spaces.parts[name], values[0]) for name, values in parts.items()}
    if masked and MASK not in found:
        found[MASK] = Part(kind="flags", shape=(spaces.actions,))
    names = _reward_names(config.reward_names or offered(env, "reward_names"), reward)
    size = len(names) if isinstance(reward, dict) else np.size(reward) if np.ndim(reward) else 0
    spaces = spaces.model_copy(update={"parts": found, "rewards": size, "reward_names": names})
    targets, actions = offered(env, "targets"), tuple(offered(env, "action_names") or ())
    spec = env.spec or (offered(env, "spec") if vector else None)
    limit = config.max_steps or (spec.max_episode_steps if spec else None)
    sequential = not vector and not data_equivalence(first, again, exact=True)
    targets, events = targets if isinstance(targets, dict) else {}, tuple(offered(env, "event_names") or ())
    return Task(config, spaces, targets, actions, limit, seconds, draws, sequential, events=events)


def _spaces_of(env: gymnasium.Env) -> tuple[gymnasium.Space, gymnasium.Space]:
    try:
        return env.observation_space, env.action_space
    except AttributeError as error:
        raise UserError(f"The environment needs an observation_space and an action_space: {error}.") from None


def _first_step(env: Any, spaces: Spaces) -> tuple[tuple[dict[str, list], Any, bool], float]:
    """Each part before and after the step, the reward, and whether there was a mask. Then the step's seconds."""
    obs, info = _reset(env, 0)
    parts = {name: [_copied(name, part, obs)] for name, part in spaces.parts.items()}
    action, started = _allowed_action(env, spaces, obs, info), time.perf_counter()
    try:
        obs, reward, _, _, after = env.step(action)
    except ValueError as error:
        if "expected 5, got 4" not in str(error):
            raise
        raise UserError(
            "The environment's step() gave four values, as in the old Gym. It must give five: the observation, the "
            "reward, terminated, truncated and info."
        ) from None
    seconds = time.perf_counter() - started
    for name, part in spaces.parts.items():
        parts[name].append(_copied(name, part, obs))
    masked = MASK in info or MASK in after or offered(env, "action_masks") is not None
    return (parts, dict(reward) if isinstance(reward, dict) else np.array(reward), masked), seconds


def _reset(env: Any, seed: int | None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise UserError(
            f"Define the environment's reset as reset(self, *, seed=None, options=None): {error}."
        ) from None
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UserError(f"The environment's reset() must give the observation and a dict, and gave {result!r:.60}.")
    return result


def _copied(name: str, part: Part, obs: Any) -> np.ndarray:
    try:
        return np.hstack(part.read(obs)) if name == MASK else np.array(part.read(obs))
    except (KeyError, IndexError, TypeError, ValueError):
        raise UserError(f"The observation's {name} should be {part}, and the observation is {obs!r:.80}.") from None


def _allowed_action(env: Any, spaces: Spaces, obs: Any, info: dict[str, Any], rng: Any = None) -> Any:
    """The first action that is allowed or, with `rng`, a random one."""
    vector, mask = isinstance(env, VectorEnv), read_mask(env, spaces, obs, info)
    scores = np.ones((env.num_envs if vector else 1, spaces.actions))
    scores = scores + (rng.random(scores.shape) if rng else 0)
    scores = scores if mask is None else scores * spaces.masks(mask if vector else [mask])
    actions = spaces.to_env(spaces.best(scores))
    return actions if vector else actions[0] if spaces.dimensions else int(actions[0])


def read_mask(env: Any, spaces: Spaces, obs: Any, info: dict[str, Any]) -> Any:
    """From the observation, from `info` as in Taxi, or from an `action_masks` method as in sb3-contrib. Or None."""
    if MASK in spaces.parts and spaces.parts[MASK].path:
        return spaces.parts[MASK].read(obs)
    if MASK in info:
        return info[MASK]
    if (method := offered(env, "action_masks")) is None:
        return None
    return env.unwrapped.call("action_masks") if hasattr(env.unwrapped, "envs") else method()


def _as_seen(env: Any, part: Part, values: np.ndarray) -> Part:
    """What an environment gives is not always what it declares."""
    if part.kind == "numbers" and values.dtype == np.float64:
        return part.model_copy(update={"wide": True})
    if part.kind == "image" and type(env.unwrapped).__module__.startswith("minigrid") and values.max() < MINIGRID_CODES:
        return part.model_copy(update={"kind": "classes", "classes": MINIGRID_CODES})  # of objects, colours and states
    return part


def _reward_names(given: Any, reward: Any) -> tuple[str, ...]:
    if isinstance(reward, dict):
        if not reward or not set(reward) <= set(given or reward):
            raise UserError(f"The reward is a dict of {list(reward)}, and its names should be {given or 'some'}.")
        return tuple(map(str, given or reward))
    if reward.dtype.kind not in "biuf":
        raise UserError(f"The reward must be a number, a vector or a dict of numbers, and is {reward.tolist()!r:.60}.")
    if given is not None and not len(set(given)) == len(given) == reward.size:
        raise UserError(f"The reward has {reward.size} components, which need as many different names: not {given}.")
    return tuple(map(str, given or ()))


def _calibrated(env: Any, config: settings.Env, spaces: Spaces) -> settings.Env:
    """Fix the statistics of normalising wrappers by random steps, so that every copy, then and later, has the same."""
    found = list(normalizers(env))
    if not any(wrapper.update_running_mean for wrapper, _ in found):
        return config
    vector, rng, (obs, info) = isinstance(env, VectorEnv), np.random.default_rng(0), _reset(env, 0)
    for _ in range(max(CALIBRATION_STEPS // (env.num_envs if vector else 1), 1)):
        obs, _, terminated, truncated, info = env.step(_allowed_action(env, spaces, obs, info, rng))
        if np.any(terminated) or np.any(truncated):
            obs, info = _reset(env, None)
    for wrapper, _ in found:
        wrapper.update_running_mean = False
    statistics = [{"mean": np.array(running.mean), "var": np.array(running.var)} for _, running in found]
    return config.model_copy(update={"statistics": statistics})


def by_id(task: Task) -> settings.Env:
    """The task's settings, with a live environment named by its id if `gymnasium.make` gives one just like it."""
    env = task.shared and task.shared.env
    spec = env.spec if isinstance(env, gymnasium.Env) and not task.config.wrappers else None
    if not spec or spec.additional_wrappers or spec.id not in gymnasium.registry:
        return task.config
    usual = gymnasium.registry[spec.id].kwargs
    args = {k: x for k, x in spec.kwargs.items() if k != "render_mode" and not data_equivalence(x, usual.get(k))}
    config = task.config.model_copy(update={"id": spec.id, "factory": None, "args": args, "max_steps": task.time_limit})
    try:
        with make_env(config) as fresh:
            return config if data_equivalence(_constants(fresh), _constants(env), exact=True) else task.config
    except UserError:
        return task.config


def _constants(env: Any) -> dict[str, Any]:
    """Its plain attributes after a reset, which show whether the user has changed one, such as CartPole's gravity."""
    with own_randomness([0]):
        env.reset(seed=0)
    plain = int | float | str | np.generic | np.ndarray | types.FunctionType
    return {key: x for key, x in vars(env.unwrapped).items() if isinstance(x, plain) and key != "render_mode"}


def optimum(task: Task) -> float | None:
    """The exact best mean return, from an environment with an `optimum(steps)` method."""
    with task.open() as env:
        method = offered(env, "optimum")
        return method(task.time_limit) if callable(method) and task.time_limit else None
