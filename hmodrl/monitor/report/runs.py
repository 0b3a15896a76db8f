"""What a report knows of each run. A run may be a stranger's, so its files are checked as they are read."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat

from hmodrl import settings
from hmodrl.hierarchy.record import Recording
from hmodrl.monitor.flat import Flat, flat_settings, leaves
from hmodrl.monitor.maps import ValueMap


class Score(BaseModel):
    episodes: int
    return_mean: FiniteFloat
    return_std: FiniteFloat | None = None  # an estimate from data has `return_error` instead
    return_error: FiniteFloat | None = None
    reliable: bool = True
    task_done: float | None = None
    vector_return_mean: list[FiniteFloat] = []
    reward_names: list[str] = []
    capped_episodes: int = 0
    optimum: float | None = None


class Stage(BaseModel):
    env_steps: int
    updates: int
    from_data: bool = False


class Plain(BaseModel):
    front: list[list[FiniteFloat]] = []


class Summary(BaseModel):
    env_steps: int
    updates: int
    train_seconds: float
    eval: Score
    front: list[list[FiniteFloat]] = []
    plain: Plain = Plain()  # the same points, undiscounted
    points: list[dict[str, Any]] = []
    stages: list[Stage] = []
    kept_step: int | None = None
    chosen: dict[str, Any] = {}  # the overrides that a search settled on


class Tradeoffs(BaseModel):
    """The policies that a preference chooses among. Arrays are `[policies, objectives]`."""

    names: list[str]
    points: list[int | None]  # each one's number on the front
    overrides: list[dict[str, Any]]  # what makes it act, where it has none
    returns: list[list[float]]
    discounted: bool = False  # a front that was saved with no plain returns
    # Of checked policies alone, which `preference` and `at_least` can ask for:
    basis: str = ""
    margins: list[list[float]] = []  # that a floor must clear
    widths: list[list[float]] = []  # half the confidence interval
    say: list[float] = []  # the weights of the objectives' own modules, which multiply a preference


class Curves(BaseModel):
    curves: dict[str, list[tuple[int, float]]] = {}


@dataclass(frozen=True)
class Episode:
    title: str
    recording: Recording
    frames: list[bytes]  # a PNG before each step and one after the last, or none if the environment does not draw
    ended: bool  # false if it was cut short for the page
    policy: int | None = None  # its row among the run's trade-offs, if it is not the run's own that plays


@dataclass
class Run:
    label: str  # its folder, without the part that all the runs share
    config: settings.Config
    summary: Summary | None  # None if it is unfinished
    curves: dict[str, list[tuple[int, float]]]
    folder: Path
    objectives: list[str]  # the names of the reward's components
    needs_trust: bool = False
    recording: Recording | None = None  # a few whole episodes, or None if it cannot be played
    # Only some of the runs of a large report have these:
    episodes: list[Episode] = field(default_factory=list)
    tradeoffs: Tradeoffs | None = None
    maps: list[ValueMap] = field(default_factory=list)
    floor: np.ndarray | None = None  # [rows, columns], if the observation numbers the cells of a grid
    legend: dict[str, str] = field(default_factory=dict)  # the colours of the environment's picture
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

    @property
    def stage_ends(self) -> list[int]:
        """On the axis of its curves."""
        return (
            list(accumulate(x.updates if x.from_data else x.env_steps for x in self.summary.stages))
            if self.summary
            else []
        )

    @property
    def kept(self) -> tuple[int, float] | None:
        """The evaluation whose parameters were kept and scored."""
        checks = self.curves.get("eval/return", [])
        if not (self.summary and checks):
            return None
        if self.summary.kept_step is None:
            return max(checks[::-1], key=lambda check: check[1]) if self.config.trainer.keep_best else checks[-1]
        return next((check for check in checks if check[0] == self.summary.kept_step), None)
