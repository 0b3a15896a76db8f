"""An episode as the data that the page's player reads."""

import base64
import json
from collections.abc import Iterable
from typing import Any

from hmodrl.hierarchy.record import Recording
from hmodrl.hierarchy.why import Reason
from hmodrl.monitor.report.runs import Episode
from hmodrl.monitor.timeline import MAX_MODULES

MAX_OUTPUTS = 10  # with more, the page shows only each module's best
MAX_SEEN = 12  # numbers in a part of the observation that is written out


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def playback(episode: Episode) -> dict[str, Any]:
    recording, steps = episode.recording, range(len(episode.recording.step))
    whys = [recording.why(step) for step in steps]
    layers = []
    for layer, (modules, _) in recording.names.items():
        shown = [modules[index] for index in recording.busiest(layer, MAX_MODULES)]
        layers.append(_distinct(_layer(why[layer], shown) for why in whys))
    return {
        "frames": _distinct(map(data_uri, episode.frames)),
        "sees": _distinct(_sees(recording, step) for step in steps),
        "earned": [f"{total:.4g}" for total in (0, *recording.reward.sum(1).cumsum())],
        "layers": layers,
    }


def _distinct(items: Iterable[Any]) -> dict[str, list]:
    """Each different item once, and which of them each step has. Agents repeat themselves a lot."""
    numbers: dict[str, int] = {}
    at = [numbers.setdefault(json.dumps(item), len(numbers)) for item in items]
    return {"items": [json.loads(text) for text in numbers], "at": at}


def _sees(recording: Recording, step: int) -> str:
    parts = {name: part[step].ravel() for name, part in recording.obs.items() if part[step].size <= MAX_SEEN}
    return " · ".join(f"{name} " + ", ".join(f"{x:.4g}" for x in numbers) for name, numbers in parts.items())


def _layer(reason: Reason, shown: list[str]) -> dict[str, Any]:
    """A module is [accumulator, threshold, fired, in control, values]. A closed threshold is null."""
    modules = []
    for name in shown:
        values, threshold = reason.values[name], reason.thresholds[name]
        best = max(values, key=values.__getitem__)
        cells = list(map(_short, values.values())) if len(values) <= MAX_OUTPUTS else [f"{best}: {values[best]:.3g}"]
        accumulator = _short(reason.accumulators[name]) if reason.accumulators else None
        level = _short(threshold) if threshold <= 1 else None
        modules.append([accumulator, level, int(name in reason.fired), int(name == reason.winner), cells])
    outputs = list(reason.values[reason.winner])
    column = outputs.index(reason.output) if reason.output in outputs else None  # an action with branches has several
    return {"text": reason.text, "output": reason.output, "column": column, "modules": modules}


def _short(number: float) -> float | str:
    """JSON has no NaN or infinity."""
    return float(f"{number:.3g}") if abs(number) < float("inf") else str(number)
