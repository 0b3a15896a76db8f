"""The trade-offs that a run offers, and which of them the page plays."""

from collections.abc import Iterator

import numpy as np

from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.monitor.report.runs import Run, Tradeoffs
from hmodrl.tradeoffs.limits import ranges
from hmodrl.tradeoffs.preferences import CONFIDENCE, checked_layer, fingerprint, margins_of, opened, say_of, usable


def tradeoffs(run: Run, hierarchy: Hierarchy | None) -> Tradeoffs | None:
    """Its checked policies, or else the points of its front. `hierarchy` is None if it cannot be opened."""
    if len(run.objectives) < 2:
        return None
    layer, summary = hierarchy and checked_layer(hierarchy), run.summary
    if hierarchy and layer and layer.checked and layer.checked.fingerprint == fingerprint(hierarchy):
        key, offered = f"layers.{layer.name}.checked.point", usable(layer)
        policies, numbers = list(offered.values()), [point.get(key) for point in summary.points] if summary else []
        if policies and (episodes := policies[0].episodes):
            margins, widths = (
                margins_of(policies, x).tolist() * (episodes > 1) for x in (CONFIDENCE, (1 + CONFIDENCE) / 2)
            )
            return Tradeoffs(
                names=[" + ".join(opened(policy)) for policy in policies],
                points=[numbers.index(index) if index in numbers else None for index in offered],
                overrides=[{key: index} for index in offered],
                returns=[policy.returns for policy in policies],
                basis="estimated from data" if layer.checked.estimated else f"checked on {episodes:,} episodes each",
                margins=margins, widths=widths, say=say_of(layer, len(run.objectives)).tolist(),
            )  # fmt: skip
    if summary and summary.front and {len(point) for point in summary.front} == {len(run.objectives)}:
        count, plain = len(summary.front), summary.plain.front
        return Tradeoffs(
            names=[""] * count, points=list(range(count)), overrides=[{}] * count, returns=plain or summary.front,
            discounted=not plain,
        )  # fmt: skip
    return None


def title(offer: Tradeoffs, row: int) -> str:
    point, name = offer.points[row], offer.names[row]
    return name if point is None else f"point {point}" + f" ({name})" * bool(name)


def worth_playing(offer: Tradeoffs) -> Iterator[int]:
    """Every row: the best for each objective, and then each time the farthest from those so far."""
    scaled = np.array(offer.returns) / ranges(np.array(offer.returns))
    rows = list(dict.fromkeys(scaled.argmax(0).tolist()))
    yield from rows
    while len(rows) < len(scaled):
        distances = np.linalg.norm(scaled[:, None] - scaled[rows], axis=2).min(1)
        distances[rows] = -1
        rows.append(int(distances.argmax()))
        yield rows[-1]
