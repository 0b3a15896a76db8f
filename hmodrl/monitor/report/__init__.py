"""One HTML page about runs, which holds all that it needs. Jinja escapes every value that it writes."""

import math
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hmodrl.config.expand import top_down
from hmodrl.monitor import timeline
from hmodrl.monitor.canvas import png
from hmodrl.monitor.palette import MUTED, SERIES
from hmodrl.monitor.report import charts, playback, tradeoffs, wording
from hmodrl.monitor.report.compare import Group, differing
from hmodrl.monitor.report.runs import Run, Tradeoffs
from hmodrl.objectives.preference import as_floors, as_weights
from hmodrl.spaces import Spaces

SIGNATURE = '<!doctype html>\n<html lang="en" data-generator="hmodrl">'


def page(runs: Sequence[Run], groups: Sequence[Group], detailed: Sequence[Run]) -> str:
    """All the `runs` are compared, and each of the `detailed` ones gets a section of its own."""
    environment = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True,
        lstrip_blocks=True,
    )  # fmt: skip
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"number": _number, "part": wording.part, "png": png, "uri": playback.data_uri}
    tasks: dict[str, list[Group]] = {}
    for group in groups:
        tasks.setdefault(group.task, []).append(group)
    found: dict[str, list[str]] = {}
    for run in runs:
        for finding in run.findings:
            found.setdefault(finding, []).append(run.label)
    return SIGNATURE + environment.get_template("page.html").render(
        runs=runs, groups=groups, detailed=detailed, tasks=tasks, found=found,
        keys=differing([group.settings for group in groups]), layers=_layers,
        alone=lambda run: Group(run.settings, [run], run.label, SERIES[0]),
        charts=charts, playback=playback, timeline=timeline, tradeoffs=tradeoffs, wording=wording, chooser=_chooser,
    )  # fmt: skip


def _number(value: float) -> str:
    return (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}").replace("-", "−")


def _chooser(run: Run, offer: Tradeoffs) -> dict[str, Any]:
    """What the page's sliders need. They start where the run's own settings are."""
    spaces = Spaces(parts={}, actions=1, rewards=len(run.objectives), reward_names=tuple(run.objectives))
    floors = as_floors(run.config.at_least, spaces).tolist()
    return offer.model_dump() | {
        "titles": [tradeoffs.title(offer, row) for row in range(len(offer.returns))],
        "objectives": run.objectives,
        "preference": as_weights(run.config.preference, spaces).tolist(),
        "floors": [floor if math.isfinite(floor) else None for floor in floors],
        "limited": bool(run.config.at_least),
        "folder": str(run.folder),
        "trust": run.needs_trust,
    }


def _layers(run: Run) -> list[dict[str, Any]]:
    """What the diagram shows of each layer. A run that cannot be played has only its config to go by."""
    found = []
    for name in top_down(run.config.layers):
        layer = run.config.layers[name]
        cards: list[dict[str, Any]] = [{"name": key, "colour": MUTED} for key in layer.modules]
        if run.episodes and run.recording:
            share, switches = run.recording.share(name), run.recording.switches(name)
            maps = {found.name: found for found in run.maps} if not layer.outputs else {}
            cards = [
                {"name": row.name, "colour": row.colour, "share": share[row.index], "switches": switches[row.index]}
                | ({"map": maps[row.name]} if row.name in maps else {})
                for row in timeline.rows(run.recording, name)
            ]
        found.append({"name": name, "config": layer, "cards": cards[: timeline.MAX_MODULES]})
    return found
