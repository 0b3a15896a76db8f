"""A run's episodes as the data that the page's players read."""

import base64
import json
from collections.abc import Iterable
from typing import Any

from hmodrl.hierarchy.record import Recording
from hmodrl.hierarchy.why import Reason, Why
from hmodrl.monitor.report.plans import plan_view, trail
from hmodrl.monitor.report.runs import Episode, Run
from hmodrl.monitor.timeline import MAX_MODULES

MAX_OUTPUTS = 10  # with more, the page shows only each module's best
MAX_SEEN = 12  # numbers in a part of the observation that is written out


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def playback(run: Run) -> dict[str, Any]:
    """Its episodes share their pictures."""
    frames = {frame: index for index, frame in enumerate({x: None for one in run.episodes for x in one.frames})}
    return {
        "frames": list(map(data_uri, frames)),
        "floor": None if run.floor is None else run.floor.astype(int).tolist(),
        "episodes": [_episode(run, one) | {"frames": [frames[x] for x in one.frames]} for one in run.episodes],
    }


def _episode(run: Run, episode: Episode) -> dict[str, Any]:
    recording, steps = episode.recording, range(len(episode.recording.step))
    whys, layers = [recording.why(step) for step in steps], []
    for layer, (modules, _) in recording.names.items():
        shown = [modules[index] for index in recording.busiest(layer, MAX_MODULES)]
        layers.append(_distinct(_layer(why[layer], shown) for why in whys))
    totals = [[0.0] * recording.reward.shape[1], *recording.reward.cumsum(0).tolist()]
    return _plans(run, recording, whys) | {
        "sees": _distinct(_sees(recording, step) for step in steps),
        "earned": [f"{sum(total):.4g}".replace("-", "−") for total in totals],
        "parts": _distinct(_by_name(run.objectives, total) for total in totals),
        "ended": episode.ended,
        "policy": episode.policy,
        "layers": layers,
    }


def _plans(run: Run, recording: Recording, whys: list[Why]) -> dict[str, Any]:
    plans = [next((reason.plan for reason in why.values() if reason.plan), None) for why in whys]
    if not any(plans):
        return {}
    landmarks, routes = zip(*(plan_view(plan, run.floor) for plan in plans), strict=True)
    return {"landmarks": _distinct(landmarks), "routes": _distinct(routes), "trail": trail(recording, run.floor)}


def _distinct(items: Iterable[Any]) -> dict[str, list]:
    """Each different item once, and which of them each step has. Agents repeat themselves a lot."""
    numbers: dict[str, int] = {}
    at = [numbers.setdefault(json.dumps(item), len(numbers)) for item in items]
    return {"items": [json.loads(text) for text in numbers], "at": at}


def _by_name(names: list[str], totals: list[float]) -> str:
    return " · ".join(f"{name} {x:.4g}" for name, x in zip(names, totals, strict=False)) if len(totals) > 1 else ""


def _sees(recording: Recording, step: int) -> str:
    parts = {name: part[step].ravel() for name, part in recording.obs.items() if part[step].size <= MAX_SEEN}
    return " · ".join(f"{name} " + ", ".join(f"{x:.4g}" for x in numbers) for name, numbers in parts.items())


def _layer(reason: Reason, shown: list[str]) -> dict[str, Any]:
    """A module is [accumulator, threshold, fired, in control, values]. A closed threshold is null."""
    modules, outputs = [], list(reason.values[reason.winner])
    for name in shown:
        values, threshold = reason.values[name], reason.thresholds[name]
        best = max([output for output in outputs if output not in reason.masked] or outputs, key=values.__getitem__)
        cells = ["–" if output in reason.masked else _short(value) for output, value in values.items()]
        cells = (
            [] if name in reason.unvalued else cells if len(cells) <= MAX_OUTPUTS else [f"{best}: {values[best]:.3g}"]
        )
        accumulator = _short(reason.accumulators[name]) if reason.accumulators else None
        level = _short(threshold) if threshold <= 1 else None
        modules.append([accumulator, level, int(name in reason.fired), int(name == reason.winner), cells])
    column = outputs.index(reason.output) if reason.output in outputs else None  # an action with branches has several
    return {"text": reason.text, "output": reason.output, "column": column, "modules": modules}


def _short(number: float) -> float | str:
    """JSON has no NaN or infinity."""
    return float(f"{number:.3g}") if abs(number) < float("inf") else str(number)
