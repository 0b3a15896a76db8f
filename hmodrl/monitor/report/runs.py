"""What a report knows of each run. A run may be a stranger's, so its files are checked as they are read."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel, FiniteFloat

from hmodrl import settings
from hmodrl.hierarchy.record import Recording
from hmodrl.monitor.flat import Flat, flat_settings, leaves
from hmodrl.monitor.maps import ValueMap


class Score(BaseModel):
    episodes: int
    return_mean: FiniteFloat
    return_std: FiniteFloat
    vector_return_mean: list[FiniteFloat] = []
    reward_names: list[str] = []
    capped_episodes: int = 0
    optimum: float | None = None


class Summary(BaseModel):
    env_steps: int
    updates: int
    train_seconds: float
    eval: Score
    front: list[list[FiniteFloat]] = []
    chosen: dict[str, Any] = {}  # the overrides that a search settled on


class Curves(BaseModel):
    curves: dict[str, list[tuple[int, float]]] = {}


@dataclass(frozen=True)
class Episode:
    recording: Recording
    frames: list[bytes]  # a PNG for each step, or none if the environment does not draw
    maps: list[ValueMap]


@dataclass
class Run:
    label: str  # its folder, without the part that all the runs share
    config: settings.Config
    summary: Summary | None  # None if it is unfinished
    curves: dict[str, list[tuple[int, float]]]
    recording: Recording | None = None  # a few whole episodes, or None if it cannot be played
    episode: Episode | None = None  # only some of the runs of a large report have one
    findings: list[str] = field(default_factory=list)

    @cached_property
    def settings(self) -> Flat:
        """An opened run loads every module from its own folder, which is no setting of the user's."""
        return {key: value for key, value in flat_settings(self.config).items() if not key.endswith(".load")}

    @property
    def conditions(self) -> Flat:
        """The settings that it shares with its repetitions: all but the seed and what its own search chose."""
        own = {"seed", *dict(leaves(self.summary.chosen if self.summary else {}))}
        return {key: value for key, value in self.settings.items() if key not in own}
