"""What an environment offers, as plain data: named observation parts, actions and reward components."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal

import gymnasium.spaces as gym
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from hmodrl.arrays import Array, constant, namespace
from hmodrl.errors import UserError, choices

MASK = "action_mask"
FEW_CLASSES = 32  # an integer Box with at most this many values is read as classes
MAX_JOINT = 64  # an action with several dimensions is one joint action up to this many combinations
MAX_SIZE = 2**24  # of a part: its numbers, or its classes
MAX_ACTIONS = 2**16
DTYPES = {"numbers": np.float32, "image": np.uint8, "flags": np.bool_}


class Part(BaseModel):
    """One array of the observation. `path` leads to it through Dict and Tuple spaces."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    kind: Literal["classes", "numbers", "image", "flags"]
    shape: tuple[PositiveInt, ...]
    classes: NonNegativeInt = 0
    start: int = 0
    path: tuple[str | int, ...] = ()
    wide: bool = False  # its numbers can have more digits than float32 holds

    @model_validator(mode="after")
    def _within_the_limit(self) -> "Part":
        if max(self.size, self.classes) > MAX_SIZE:
            raise UserError(f"a part of the observation is {self}, which is past the limit of {MAX_SIZE:,} values")
        return self

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> type:
        if self.kind == "classes":
            return np.int8 if self.shape and abs(self.start) + self.classes < 128 else np.int64
        return np.float64 if self.wide else DTYPES[self.kind]

    @property
    def full_scale(self) -> int:
        """What a network reads as 1."""
        return 255 if self.kind == "image" else 1

    def read(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation

    def __str__(self) -> str:
        span = f" {self.start}…{self.start + self.classes - 1}" if self.kind == "classes" else ""
        return f"{self.kind}{span}{list(self.shape) or ''}"


class Dimensions(BaseModel):
    """A MultiDiscrete or MultiBinary action, flattened."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    sizes: tuple[PositiveInt, ...]
    starts: tuple[int, ...]
    shape: tuple[PositiveInt, ...]

    @property
    def is_joint(self) -> bool:
        return math.prod(self.sizes) <= MAX_JOINT


class Spaces(BaseModel):
    """The spaces of an environment, or those of one module, which may read only some of the parts."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    parts: dict[str, Part]
    actions: Annotated[int, Field(ge=1, le=MAX_ACTIONS)]  # the values that a module gives: in all its branches
    first_action: int = 0
    outputs: tuple[str, ...] = ()  # an upper layer's actions have names
    rewards: NonNegativeInt = 0  # components of a vector reward, or 0 for a scalar
    reward_names: tuple[str, ...] = ()
    dimensions: Dimensions | None = None

    @property
    def branches(self) -> tuple[int, ...]:
        """The sizes of the action's dimensions, if each has values of its own. An action is then `[envs, branches]`."""
        return self.dimensions.sizes if self.dimensions and not self.dimensions.is_joint else ()

    def choosing(self, outputs: tuple[str, ...]) -> "Spaces":
        """The spaces of an upper layer, whose actions are `outputs`."""
        own = {"actions": len(outputs), "first_action": 0, "outputs": outputs, "dimensions": None}
        return self.model_copy(update=own)

    def best(self, values: Array) -> Array:
        """The action with the highest of `values` `[…, actions]`."""
        return (by_branch(values, self.branches) if self.branches else values).argmax(-1)

    def by_dimension(self, action: Array) -> Array:
        """A joint action `[envs]` as `[envs, dimensions]`, counted from 0. Any other is left as it is."""
        if self.dimensions is None or self.branches:
            return action
        return namespace(action).asarray(combinations(self.dimensions.sizes))[action]

    def to_env(self, action: Array) -> Array:
        """A batch of actions, as the environment takes them."""
        if self.dimensions is None:
            return action + self.first_action
        starts = namespace(action).asarray(self.dimensions.starts)
        return (self.by_dimension(action) + starts).reshape(-1, *self.dimensions.shape)

    def masks(self, given: Any) -> np.ndarray:
        """A batch of masks as `[envs, actions]`. One for several dimensions is given as theirs, end to end."""
        sizes = self.dimensions.sizes if self.dimensions else (self.actions,)
        try:
            rows = [np.concatenate([np.ravel(x) for x in row]) if self.dimensions else row for row in given]
            masks: Any = np.array(rows, bool).reshape(len(rows), sum(sizes))
        except (ValueError, TypeError):
            raise UserError(
                f"An action mask needs {sum(sizes)} flags for each observation: not {given!r:.80}."
            ) from None
        if self.dimensions and not self.branches:
            return masks[:, combinations(sizes) + np.cumsum([0, *sizes[:-1]])].all(2)
        return masks

    def component(self, name: int | str) -> int:
        """The number of one of the reward's components."""
        if name in self.reward_names:
            return self.reward_names.index(name)
        if str(name).isdecimal() and int(name) < max(self.rewards, 1):
            return int(name)
        known = choices(name, self.reward_names or range(max(self.rewards, 1)))
        raise UserError(f"the reward has {max(self.rewards, 1)} components, and none is {name!r}. {known}")

    def part(self, name: str) -> Part:
        if name not in self.parts:
            raise UserError(f"The observation has no part {name!r}. {choices(name, self.parts)}")
        return self.parts[name]

    def reading(self, names: list[str]) -> "Spaces":
        return self.model_copy(update={"parts": {name: self.part(name) for name in sorted(names)}})

    def fits(self, offered: "Spaces") -> bool:
        """Whether a module with these spaces can act where `offered` is on offer."""
        keys = ("actions", "first_action", "outputs", "dimensions")
        same_actions = all(getattr(self, key) == getattr(offered, key) for key in keys)
        return same_actions and all(str(part) == str(offered.parts.get(name)) for name, part in self.parts.items())

    def __str__(self) -> str:
        parts = ", ".join(f"{name}: {part}" for name, part in self.parts.items())
        actions = ", ".join(self.outputs) or f"{self.first_action}…{self.first_action + self.actions - 1}"
        return f"observation {{{parts}}}, actions {list(self.dimensions.sizes) if self.dimensions else actions}"


@cache
def combinations(sizes: tuple[int, ...]) -> np.ndarray:
    """Each joint action, `[actions, dimensions]`. The last dimension counts fastest."""
    return np.indices(sizes).reshape(len(sizes), -1).T.copy()


def by_branch(values: Array, branches: tuple[int, ...]) -> Array:
    """`[…, actions]` → `[…, branches, actions of the largest]`. A smaller branch repeats its first action."""
    if not branches:
        return values[..., None, :]
    return values[..., constant(_columns(branches), values)]


@cache
def _columns(branches: tuple[int, ...]) -> np.ndarray:
    sizes, within = np.array(branches)[:, None], np.arange(max(branches))
    return sizes.cumsum(0) - sizes + np.where(within < sizes, within, 0)


def describe(observation_space: gym.Space, action_space: gym.Space, one_hot: int = 0) -> Spaces:
    """An integer Box is read as classes if it has few, or if their one-hot codes are at most `one_hot` wide in all."""
    try:
        parts = {".".join(map(str, part.path)) or "obs": part for part in _parts(observation_space, (), one_hot)}
    except ValidationError as error:
        raise UserError(error.errors()[0]["msg"].replace("Value error, a", "A") + ".") from None
    if not parts.keys() - {MASK}:
        raise UserError(f"The observation holds nothing that a network can read: {observation_space}.")
    actions = _actions(action_space)
    if actions["actions"] > MAX_ACTIONS:
        raise UserError(
            f"{action_space} has {actions['actions']:,} actions, which is past the limit of {MAX_ACTIONS:,}."
        )
    if MASK in parts:
        parts[MASK] = Part(kind="flags", shape=(actions["actions"],), path=parts[MASK].path)
    return Spaces(parts=parts, **actions)


def _actions(space: gym.Space) -> dict[str, Any]:
    if isinstance(space, gym.Discrete):
        return {"actions": int(space.n), "first_action": int(space.start)}
    if not isinstance(space, gym.MultiDiscrete | gym.MultiBinary):
        raise UserError(
            f"hmodrl needs a Discrete action space, or a MultiDiscrete or MultiBinary one, and this environment has "
            f"{space}. Wrap it, for example with env.wrappers=[{{kind:'gymnasium.wrappers:DiscretizeAction',bins:5}}]."
        )
    given = (space.nvec, space.start) if isinstance(space, gym.MultiDiscrete) else (2, 0)
    sizes, starts = (tuple(np.broadcast_to(x, space.shape).ravel().tolist()) for x in given)
    dimensions = Dimensions(sizes=sizes, starts=starts, shape=space.shape)
    return {"actions": math.prod(sizes) if dimensions.is_joint else sum(sizes), "dimensions": dimensions}


def _parts(space: gym.Space, path: tuple[str | int, ...], one_hot: int) -> Iterator[Part]:
    if 0 in (space.shape or ()):  # it holds nothing
        return
    if isinstance(space, gym.Dict | gym.Tuple):
        for key, child in space.items() if isinstance(space, gym.Dict) else enumerate(space):
            yield from _parts(child, (*path, key), one_hot)
    elif isinstance(space, gym.Discrete | gym.MultiDiscrete):
        counts = space.n if isinstance(space, gym.Discrete) else space.nvec
        yield _classes(space, np.min(space.start), np.max(space.start + counts - 1), path)
    elif isinstance(space, gym.Box | gym.MultiBinary):
        yield _array(space, path, one_hot)
    elif space.dtype is None or space.dtype.kind != "U":  # text, such as MiniGrid's mission, is left out
        raise UserError(f"hmodrl cannot read {space}, whose size is not fixed. Wrap it into arrays of one shape.")


def _array(space: gym.Box | gym.MultiBinary, path: tuple[str | int, ...], one_hot: int) -> Part:
    if isinstance(space, gym.MultiBinary) or space.dtype == bool:
        return Part(kind="flags", shape=space.shape, path=path)
    few = max(FEW_CLASSES, one_hot // space.low.size)
    if np.issubdtype(space.dtype, np.integer) and int(space.high.max()) - int(space.low.min()) < few:
        return _classes(space, space.low.min(), space.high.max(), path)
    is_image = space.dtype == np.uint8 and len(space.shape) in (2, 3, 4)
    wide = space.dtype == np.float64 or (
        space.dtype.kind in "iu" and max(int(space.high.max()), -int(space.low.min())) > 2**24
    )
    return Part(kind="image" if is_image else "numbers", shape=space.shape, path=path, wide=wide)


def _classes(space: Any, low: int, high: int, path: tuple[str | int, ...]) -> Part:
    return Part(kind="classes", shape=space.shape, classes=int(high) - int(low) + 1, start=int(low), path=path)
