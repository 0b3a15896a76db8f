"""Every config key, with its type, its range and its default."""

import math
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)

from hmodrl.errors import UserError
from hmodrl.live import Live, name_or_hold
from hmodrl.schema import Configured, Settings, dotted

MAX_LAYERS = 64
MAX_MODULES = 4096
MAX_EVENTS = 62


def _code(value: Any) -> str | Live:
    if not (isinstance(value, str | Live) or callable(value) or hasattr(value, "step")):
        raise ValueError("give a name, package.module:Name, or in Python a class, a function or an object")
    return name_or_hold(value)


def _listed(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _numbered(value: Any) -> Any:
    return list(range(value)) if type(value) is int and 0 < value <= MAX_MODULES else value


def _threshold(value: Any) -> Any:
    if value != "closed" and (isinstance(value, str | bool | list | dict) or not 0 <= value <= 1):
        raise ValueError("a threshold is a share from 0 to 1, or closed")
    return value


Count = Annotated[int, Field(ge=1, le=10**12)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Threshold = Annotated[float | Literal["closed"], BeforeValidator(lambda v: v if v is None else _threshold(v))]
Code = Annotated[Any, BeforeValidator(_code)]  # a name, or a Live
Name = Annotated[str, Field(min_length=1, max_length=60)]


def level(threshold: Threshold) -> float:
    """A threshold as a number. Nothing passes a closed one."""
    return math.inf if threshold == "closed" else float(threshold)


def _is_built_in(part: Any) -> bool:
    return isinstance(part, Configured) and type(part).__module__.startswith("hmodrl.")


class Kind(Settings):
    """A part by name, built in or `package.module:Name`. Every other key is one of its arguments."""

    model_config = ConfigDict(extra="allow")
    kind: Code

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, data: Any) -> Any:
        if _is_built_in(data):
            kind, keys = data.as_config()
            return {"kind": kind} | keys
        data = data.model_dump() if isinstance(data, Kind) else data
        return {"kind": data} if isinstance(data, str | Live) or callable(data) else data

    @property
    def args(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Objective(Kind):
    kind: Code = "reward"

    @property
    def is_plain_reward(self) -> bool:
        """Such an objective is never reached."""
        return self.kind in ("reward", "bonus") and not self.args.get("until_reward")


class Gate(Kind):
    kind: Code = "rule"


class Connection(Kind):
    kind: Code = "abam"


class Env(Settings):
    id: str | None = None
    factory: Code | None = None
    args: dict[str, Any] = {}
    wrappers: list[Kind] = []
    map: Any = None
    order: list[int] | None = None
    max_steps: Count | None = None
    num_envs: Annotated[int, Field(ge=1, le=256)] | None = None
    workers: Annotated[int, Field(ge=0, le=256)] | None = None
    timeout: Positive = 120
    one_hot: Annotated[int, Field(ge=0, le=2**16)] = 0
    reward_names: list[Name] | None = None
    statistics: list[dict[str, Any]] | None = None


class Network(Settings):
    """The shape of a Q-network. docs/config.md says what each key does."""

    hidden: tuple[Annotated[int, Field(ge=1, le=16384)], ...] = (64, 64)
    conv: tuple[tuple[Count, Count, Count], ...] | None = None
    dueling: bool = True
    shortcut: Annotated[float, Field(ge=0)] = 0.0
    normalize: bool = True
    layer_norm: bool | Literal["numbers"] = False
    fourier: Annotated[int, Field(ge=0, le=64)] = 0
    history: Annotated[int, Field(ge=1, le=256)] = 1
    remember_when: str | None = None
    recurrent: Annotated[int, Field(ge=0, le=4096)] = 0


class Trainer(Settings):
    """How DQN modules learn. docs/config.md says what each key does."""

    num_envs: Annotated[int, Field(ge=1, le=4096)] = 8
    batch_size: Annotated[int, Field(ge=1, le=65536)] = 128
    replay_ratio: Annotated[float, Field(gt=0, le=1000)] = 0.5
    updates_per_round: Count = 1
    replay_size: Annotated[int, Field(ge=64, le=2**31 - 1)] | None = None
    warmup: Count = 1000
    learning_rate: Positive = 1e-3
    final_learning_rate: Share = 0.05
    adam_epsilon: Positive = 1e-8
    target_every: Count = 100
    target_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    double: bool = True
    gap: Annotated[float, Field(ge=0, lt=1)] | None = None
    shared_control: Share = 0.0
    n_step: Annotated[int, Field(ge=1, le=64)] = 3
    trace_decay: Annotated[float, Field(gt=0, lt=1)] | None = None
    unroll: Annotated[int, Field(ge=1, le=256)] = 8
    huber: Positive | None = None
    reward_size: Positive = 0.1
    discount_per: Literal["step", "decision"] = "step"
    prioritized: Share = 0.0
    epsilon_start: Share = 1.0
    epsilon: Share = 0.05
    explore_share: Share = 0.3
    max_repeat: Count = 100
    control: Literal["turns", "hierarchy"] = "turns"
    turn_steps: Annotated[int, Field(ge=2)] = 100
    fatigue: bool = True
    conservative: Annotated[float, Field(ge=0)] = 1.0
    bfloat16: bool | None = None
    compile: bool | None = None
    overlap: bool = True
    checkpoint_every: Count = 100_000
    keep_best: bool = True

    @model_validator(mode="after")
    def _has_steps_to_mix(self) -> "Trainer":
        if self.trace_decay and self.n_step == 1:
            raise UserError("trace_decay needs an n_step above 1. Raise that, or set trace_decay=null")
        return self


class Module(Settings):
    # What the module is. A loaded module brings these with it.
    kind: Code = "dqn"
    args: dict[str, Any] = {}
    objective: Objective = Objective()
    gamma: Share | None = None
    ends_with_episode: bool = True
    inputs: list[str] | None = None
    network: dict[str, Any] = {}
    encoder: Kind | None = None
    # Its place in the layer.
    load: str | None = None
    frozen: bool | None = None
    priority: float | None = None
    threshold: Threshold | None = None
    weight: Annotated[float, Field(ge=0)] = 1.0

    @model_validator(mode="before")
    @classmethod
    def _module_alone(cls, data: Any) -> Any:
        if _is_built_in(data):
            return dict(zip(("kind", "args"), data.as_config(), strict=True))
        return {"kind": data} if callable(data) or isinstance(data, Live) else data


class Decide(Settings):
    """When an upper layer's output may change."""

    every: Count = 1
    on_reach: bool = False
    when: str | None = None


class Place(Settings):
    """A module's part in a policy."""

    threshold: Threshold = 0.0
    weight: Annotated[float, Field(ge=0)] = 1.0
    priority: float = 0.0


class Policy(Settings):
    """One way for a layer to act, and its mean plain return of each component. A module not named is closed."""

    modules: dict[Name, Place]
    connection: Connection | None = None  # or else the layer's
    returns: list[float] = []
    errors: list[Annotated[float, Field(ge=0)]] = []  # standard errors
    episodes: Annotated[int, Field(ge=0, le=10**12)] = 0


class Checked(Settings):
    """What a check of a layer found. A preference chooses among the policies, unless `point` names one."""

    policies: Annotated[list[Policy], Field(min_length=1)]
    fingerprint: int  # of the modules that played
    estimated: bool = False  # from data, with no episode played
    point: Annotated[int, Field(ge=0)] | None = None


class Layer(Settings):
    above: str | None = None
    modules: Annotated[dict[Name, Module | None], Field(max_length=MAX_MODULES)] = {}
    module_per: Literal["target", "reward", "event"] | None = None
    blends: Annotated[int, Field(ge=0, le=MAX_MODULES)] = 0
    each: Module = Module()
    load: str | None = None
    outputs: Annotated[list[Name] | None, BeforeValidator(_numbered)] = None
    hold: Annotated[int, Field(ge=1, le=1000)] | Literal["auto"] = 1
    gate: Gate | None = None
    connection: Connection | None = None
    decide: Decide = Decide()
    checked: Checked | None = None


class Stage(Settings):
    layer: str
    kind: Code = "dqn"
    args: dict[str, Any] = {}
    modules: list[str] | None = None
    steps: Count = 100_000
    updates: Count | None = None
    per: str | None = None
    at_least: Count = 1
    env: dict[str, Any] = {}
    own_task: bool = False
    trainer: dict[str, Any] = {}


class Evaluation(Settings):
    episodes: Annotated[int, Field(ge=1, le=10**6)] = 100
    max_steps: Count = 10_000
    checks: Annotated[int, Field(ge=0)] | None = None
    check_episodes: Annotated[int, Field(ge=1, le=10**6)] | None = None


class Config(Settings):
    name: Name = "run"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    threads: Annotated[int, Field(ge=1, le=1024)] = 1  # more can be 50 times slower on a busy machine
    steps: Count | None = None
    data: Annotated[str | None, BeforeValidator(_as_text)] = None
    updates: Count | None = None
    keep_experience: bool = False
    gamma: Share = 0.99
    preference: Annotated[list[float] | dict[str, float] | None, BeforeValidator(_listed)] = None
    at_least: dict[str, float] | None = None
    events: Annotated[list[Name], Field(min_length=1, max_length=MAX_EVENTS)] | None = None
    task: Any = None  # the planner checks it
    log_points: Annotated[int, Field(ge=0)] = 100
    env: Env = Env()
    network: Network = Network()
    trainer: Trainer = Trainer()
    eval: Evaluation = Evaluation()
    layers: Annotated[dict[Name, Layer], Field(max_length=MAX_LAYERS)] = {}
    stages: list[Stage] | None = None
    _typed: frozenset[str] | None = PrivateAttr(None)

    @property
    def typed(self) -> frozenset[str] | None:
        """The dotted keys that were laid over an experiment or a saved run. None if it was all written at once."""
        return self._typed

    def with_typed(self, overrides: Mapping[str, Any]) -> "Config":
        config = self.model_copy()
        config._typed = frozenset(dotted(overrides))
        return config
