"""The report's charts, as SVG whose colours follow the page's theme."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from hmodrl.monitor.front import WIDTH, draw_front, height, views
from hmodrl.monitor.palette import FAINT, INK, MUTED, PAPER, SERIES, TRACK, module_colours
from hmodrl.monitor.report.compare import Group
from hmodrl.monitor.report.runs import Run, Tradeoffs
from hmodrl.tradeoffs.measures import undominated

THEMED = {PAPER: "paper", TRACK: "track", FAINT: "faint", MUTED: "muted", INK: "ink"}
IDS = count()  # two charts in one page must not share one
MAX_LINES = 16
MODULE_METRICS = {"success": "objective reached in training", "value": "mean best value", "loss": "loss"}


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str
    legend: list[tuple[str, str]]  # (name, colour)
    note: str = ""


def _axes() -> Axes:
    axes = Figure((WIDTH, 2.7), layout="constrained").subplots()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(FAINT)
    axes.tick_params(length=0, labelcolor=MUTED, labelsize=8.5, pad=5)
    axes.grid(color=TRACK)
    axes.set_axisbelow(True)
    axes.locator_params(nbins=5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return axes


def _svg(axes: Axes) -> str:
    """Matplotlib escapes the text."""
    figure, file = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": str(next(IDS))}):
        figure.savefig(
            file, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )

    def themed(colour: re.Match) -> str:
        return (
            f"var(--{THEMED[colour[0]]})"
            if colour[0] in THEMED
            else f"color-mix(in srgb, {colour[0]} var(--pure), #fff)"
        )

    svg = file.getvalue()[file.getvalue().index("<svg") :]
    svg = re.sub(r'(<path id="m[^>]*?) style="[^"]*"', r"\1", svg)  # a marker's own style would overrule the page's
    return re.sub(r'<[^>]* style="[^"]*"', lambda tag: re.sub(r"(?<=: )#[0-9a-f]{6}", themed, tag[0]), svg)


def _curves(title: str, axes: Axes, runs: Sequence[Run], legend: list[tuple[str, str]], note: str = "") -> Chart:
    from_data = any(stage.from_data for run in runs if run.summary for stage in run.summary.stages)
    axes.set_xlabel("updates from data, then steps" if from_data else "environment steps", color=MUTED, size=8.5)
    return Chart(title, _svg(axes), legend, note)


def by_stage(steps: np.ndarray, run: Run) -> list[np.ndarray]:
    """The indices of a curve's points in each stage, so that no line joins two."""
    stages = np.searchsorted(run.stage_ends, steps)
    return [np.flatnonzero(stages == stage) for stage in np.unique(stages)]


def learning(groups: Sequence[Group]) -> Iterator[Chart]:
    """The return at each evaluation, and in each layer's training episodes."""
    titles = {"eval/return": "Return at each evaluation"}
    for layer in (layer for group in groups for layer in group.runs[0].config.layers):
        titles[f"train/{layer}/return"] = f"Return while training {layer}"
    for tag, title in titles.items():
        if curves := [(group, curve) for group in groups if (curve := group.curve(tag))]:
            axes, note = _axes(), ""
            for group, (steps, (iqm, low, high)) in curves:
                for at in by_stage(steps, group.runs[0]):
                    axes.plot(steps[at], iqm[at], color=group.colour, linewidth=1.8, marker="." * (len(at) < 3))
                    axes.fill_between(steps[at], low[at], high[at], color=group.colour, alpha=0.15, linewidth=0)
                for kept in filter(None, (run.kept for run in group.runs if tag == "eval/return")):
                    axes.plot(*kept, "o", color=group.colour, markerfacecolor=PAPER, markeredgewidth=1.5, gid="kept")
                    note = "A ring marks the parameters that a run kept. Its score is theirs, on fresh episodes."
            legend = [(group.label, group.colour) for group, _ in curves] * (len(groups) > 1)
            yield _curves(title, axes, [group.runs[0] for group in groups], legend, note)


def modules(run: Run) -> Iterator[Chart]:
    colours = module_colours(run.recording.names) if run.recording else {}
    for layer, config in reversed(run.config.layers.items()):
        names = run.recording.names[layer].modules if run.recording else list(config.modules)
        named = list(zip(names, colours.get(layer, SERIES), strict=False))[:MAX_LINES]
        plain = {name for name, module in config.modules.items() if module and module.objective.is_plain_reward}
        for metric, meaning in MODULE_METRICS.items():
            drawn = [(name, colour) for name, colour in named if run.curves.get(f"modules/{layer}/{name}/{metric}")]
            if drawn := [(name, colour) for name, colour in drawn if metric != "success" or name not in plain]:
                axes = _axes()
                for name, colour in drawn:
                    steps, values = np.array(run.curves[f"modules/{layer}/{name}/{metric}"]).T
                    for at in by_stage(steps, run):
                        axes.plot(steps[at], values[at], color=colour, linewidth=1.3)
                yield _curves(f"{layer}: {meaning}", axes, [run], drawn)


def offered(offer: Tradeoffs, names: Sequence[str]) -> list[str]:
    return _front(np.array(offer.returns), names, ["" if point is None else str(point) for point in offer.points])


def fronts(groups: Sequence[Group]) -> Iterator[Chart]:
    """Of several runs. Discounted and plain returns cannot be compared, so each kind has charts of its own."""
    names = groups[0].runs[0].objectives
    finished = [(group, run.summary) for group in groups for run in group.runs if run.summary]
    for title, found in {
        "The runs' fronts": [(g, point) for g, x in finished for point in x.plain.front],
        "The runs' fronts, discounted": [(g, point) for g, x in finished if not x.plain.front for point in x.front],
        "The runs' returns": [(g, x.eval.vector_return_mean) for g, x in finished if not x.front],
    }.items():
        if len(found := [(group, point) for group, point in found if len(point) == len(names) > 1]) > 1:
            points = np.array([point for _, point in found])
            hollow = (~(points[:, None] == points[undominated(points)]).all(2).any(1)).tolist()
            legend = list(dict.fromkeys((group.label, group.colour) for group, _ in found))
            for svg in _front(points, names, (), [group.colour for group, _ in found], hollow):
                yield Chart(title, svg, legend, "Another point beats a hollow one in every objective." * any(hollow))


def _front(points: np.ndarray, names: Sequence[str], *style: Any) -> list[str]:
    found = []
    for view in views(len(names)):
        draw_front(axes := Figure((WIDTH, height(view)), layout="constrained").subplots(), points, names, view, *style)
        found.append(_svg(axes))
    return found
