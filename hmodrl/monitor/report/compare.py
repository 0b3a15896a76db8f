"""Statistics over runs (Agarwal et al., 2021, Deep RL at the Edge of the Statistical Precipice)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, zip_longest
from typing import NamedTuple

import numpy as np
from scipy.stats import trim_mean

from hmodrl.monitor.flat import Flat
from hmodrl.monitor.palette import SERIES
from hmodrl.monitor.report.runs import Run

RESAMPLES = 2000
CURVE_POINTS = 60
KEYS_IN_LABEL = 3


class Estimate(NamedTuple):
    iqm: np.ndarray
    low: np.ndarray
    high: np.ndarray


def estimate(scores: np.ndarray) -> Estimate:
    """The interquartile mean over the first axis, the runs, with its 95% percentile bootstrap interval."""
    draws = np.random.default_rng(0).integers(len(scores), size=(RESAMPLES, len(scores)))
    low, high = np.percentile(trim_mean(scores[draws], 0.25, axis=1), [2.5, 97.5], axis=0)
    return Estimate(trim_mean(scores, 0.25, axis=0), low, high)


def differing(settings: Sequence[Flat]) -> list[str]:
    keys = dict.fromkeys(key for flat in settings for key in flat)
    return [key for key in keys if len({flat.get(key) for flat in settings}) > 1]


@dataclass
class Group:
    """Runs that differ only in their seed."""

    settings: Flat
    runs: list[Run]
    label: str = ""
    colour: str = ""

    @property
    def task(self) -> str:
        env = self.runs[0].config.env
        return str(env.id or env.factory or "data alone")

    @property
    def scores(self) -> list[float]:
        return [run.summary.eval.return_mean for run in self.runs if run.summary]

    @cached_property
    def score(self) -> Estimate | None:
        return estimate(np.array(self.scores)) if self.scores else None

    @property
    def last_check(self) -> float | None:
        """Where its curve ends, if any run's score is that of earlier parameters."""
        ends = [(run.kept, run.curves["eval/return"][-1]) for run in self.runs if run.kept]
        return float(trim_mean([x[1] for _, x in ends], 0.25)) if any(kept != x for kept, x in ends) else None

    def curve(self, tag: str) -> tuple[np.ndarray, Estimate] | None:
        """The steps that all its runs cover, and the estimate at each. Finished runs, if any, speak alone."""
        runs = [run for run in self.runs if run.summary] or self.runs
        curves = [np.array(run.curves[tag]).T for run in runs if run.curves.get(tag)]
        if not curves:
            return None
        steps = np.unique(np.concatenate([curve[0] for curve in curves]))
        steps = steps[(steps >= max(c[0, 0] for c in curves)) & (steps <= min(c[0, -1] for c in curves))]
        if not len(steps):
            return None
        steps = steps[np.unique(np.linspace(0, len(steps) - 1, CURVE_POINTS).round().astype(int))]
        return steps, estimate(np.array([np.interp(steps, *curve) for curve in curves]))


def representatives(groups: Sequence[Group], count: int) -> list[Run]:
    """The best run of each group, then the worst of each, then the others."""
    queues = []
    for group in groups:
        ranked = sorted(group.runs, key=lambda run: -run.summary.eval.return_mean if run.summary else np.inf)
        queues.append(ranked[:1] + ranked[:0:-1])
    return [run for turn in zip_longest(*queues) for run in turn if run][:count]


def grouped(runs: Sequence[Run]) -> list[Group]:
    """Each group goes by its name, and by what sets it apart from others of that name."""
    by_settings: dict[frozenset, Group] = {}
    for run in runs:
        flat = run.conditions
        by_settings.setdefault(frozenset(flat.items()), Group(flat, [])).runs.append(run)
    groups = list(by_settings.values())
    for number, (group, colour) in enumerate(zip(groups, cycle(SERIES)), 1):
        name = group.settings["name"]
        keys = differing([other.settings for other in groups if other.settings["name"] == name])
        if "steps" in keys:  # each stage's share follows from it
            keys = [key for key in keys if not (key.startswith("stages.") and key.endswith(".steps"))]
        words = [f"{key}={group.settings.get(key, 'null')}" for key in keys[:KEYS_IN_LABEL]]
        group.label = " ".join([str(name), *words, *[f"… ({number})"] * (len(keys) > KEYS_IN_LABEL)])
        group.colour = colour
    return groups
