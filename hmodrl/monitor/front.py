"""Draws a Pareto front, for front.png and for the report."""

from collections.abc import Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hmodrl.monitor.palette import FAINT, INK, MUTED, PAPER, SERIES, TRACK
from hmodrl.storage import replacing

WIDTH, HEIGHT, ROW = 4.0, 3.0, 0.5  # inches
LETTER, LINE, DOT = 5.0, 9.0, 3.5  # points: a digit's width, a label's height, and a dot's radius
SIDES = [(0, 1), (1, 0), (-1, 0), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]  # of a dot, for its label
MAX_NAME = 24  # characters


def views(objectives: int) -> list[tuple[int, ...]]:
    """The objectives of each chart: every pair of up to three, or else all on parallel axes."""
    return list(combinations(range(objectives), 2)) if objectives <= 3 else [tuple(range(objectives))]


def height(view: tuple[int, ...]) -> float:
    return max(HEIGHT, ROW * len(view))


def draw_front(
    axes: Axes, points: np.ndarray, names: Sequence[str], view: tuple[int, ...], labels: Sequence[str] = (),
    colours: Sequence[str] = (), hollow: Sequence[bool] = (),
) -> None:  # fmt: skip
    """`points` is `[points, objectives]`. In SVG, the id of each one's mark is `point-<its row>`."""
    shown, named = points[:, view], [names[k] if len(names[k]) <= MAX_NAME else names[k][:MAX_NAME] + "…" for k in view]
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=MUTED, labelsize=8.5, pad=5)
    axes.set_axisbelow(True)
    marks = (_pair if len(view) == 2 else _parallel)(axes, shown, named)
    for row, (xs, ys) in enumerate(marks):
        colour, is_hollow = colours[row] if colours else SERIES[0], bool(hollow and hollow[row])
        style: dict[str, Any] = {"linewidth": 0.9, "alpha": 0.55, "markersize": 3} if len(view) > 2 else {}
        axes.plot(xs, ys, "o-", color=colour, mfc=PAPER if is_hollow else colour, gid=f"point-{row}", **style)
    _label(axes, np.array([(xs[0], ys[0]) for xs, ys in marks]), labels, SIDES if len(view) == 2 else SIDES[:1])


def _pair(axes: Axes, shown: np.ndarray, names: list[str]) -> list:
    axes.set_xlabel(names[0], color=INK, size=9, parse_math=False)
    axes.set_ylabel(names[1], color=INK, size=9, parse_math=False)
    axes.grid(color=TRACK)
    axes.margins(0.1)
    axes.locator_params(nbins=5)
    return [([x], [y]) for x, y in shown]


def _parallel(axes: Axes, shown: np.ndarray, names: list[str]) -> list:
    """A row for each objective, from its worst return to its best, and a line through the rows for each point."""
    low, high, rows = shown.min(0), shown.max(0), range(len(names))
    axes.set(xlim=(-0.24, 1.24), ylim=(len(names) - 0.6, -0.7), xticks=[])
    axes.set_yticks(rows, names, color=INK, parse_math=False)
    axes.hlines(rows, 0, 1, FAINT, linewidth=0.8)
    for row, (x, ends, side) in product(rows, [(-0.03, low, "right"), (1.03, high, "left")]):
        axes.text(x, row, f"{ends[row]:.3g}", color=MUTED, size=8, ha=side, va="center")
    return [(along, rows) for along in (shown - low) / np.where(high > low, high - low, 1)]


def _label(axes: Axes, places: np.ndarray, labels: Sequence[str], sides: list[tuple[int, int]]) -> None:
    """Each label goes where it covers no dot and no other label. One with no such place near its dot is left out."""
    figure: Any = axes.get_figure(root=True)
    figure.draw_without_rendering()
    centres = axes.transData.transform(places) * 72 / figure.dpi
    taken = [(*centre, DOT, DOT) for centre in centres]  # x, y, and half the width and height
    for place, (x, y), label in zip(places, centres, labels, strict=False):
        half = np.array([LETTER * (len(label) + 0.8), LINE]) / 2
        for offset in np.array(sides) * (half + DOT + 0.5):
            boxes, centre = np.array(taken), offset + (x, y)  # noqa: RUF005
            if label and not (abs(boxes[:, :2] - centre) < boxes[:, 2:] + half).all(1).any():
                style: dict[str, Any] = {"ha": "center", "va": "center", "size": 7.5, "color": MUTED}
                axes.annotate(label, place, offset, textcoords="offset points", **style).set_in_layout(False)
                taken.append((*centre, *half))
                break


def plot_front(summary: dict[str, Any], names: Sequence[str], path: Path) -> None:
    """A point's label is the number that `hmodrl.load` takes."""
    points = np.array(summary.get("plain", summary)["front"])
    shown, kind = views(points.shape[1]), "Returns" if "plain" in summary else "Discounted returns"
    figure = Figure((1.25 * WIDTH * len(shown), 1.25 * height(shown[0])), layout="constrained")
    figure.suptitle(f"{kind} of the front's {len(points)} points", color=INK, size=10)
    for axes, view in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        draw_front(axes, points, names, view, [str(index) for index in range(len(points))])
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=130)
