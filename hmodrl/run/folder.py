"""A run's folder: what is written there, and how a saved run is opened again."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hmodrl import settings
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.io.modules import WEIGHTS, save_module
from hmodrl.io.trust import require_trust
from hmodrl.spaces import Spaces
from hmodrl.storage import file_name, inside, read_json, write_arrays, write_json

RUN, SUMMARY, CURVES = "run.json", "summary.json", "curves.json"
CHECKPOINT, LOCK = "checkpoints/latest.safetensors", "checkpoints/lock"
TENSORBOARD = "tensorboard"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Only one process trains in a folder. The lock goes with the process, however that ends."""
    try:
        (folder / LOCK).parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(inside(folder, LOCK)).acquire(timeout=0)
    except Timeout:
        raise UserError(f"{folder} is being trained by another process.") from None
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}.") from None
    with lock:
        yield


@contextmanager
def claimed(folder: Path | None, name: str) -> Iterator[Path]:
    """Take a folder for a new run: the one given, or a new one under outputs/."""
    folder = folder or _new_folder(name)
    begun = (folder / LOCK).exists()  # a start that was killed before it wrote run.json left nothing to keep
    if not begun and not (folder / RUN).exists() and any((folder / ours).exists() for ours in ("modules", "gates")):
        raise UserError(f"{folder} already holds saved modules. Choose another folder.")
    _require_no_run(folder)
    with locked(folder):
        _require_no_run(folder)
        yield folder


def _require_no_run(folder: Path) -> None:
    if (folder / RUN).exists() or (folder / SUMMARY).exists():
        raise UserError(f"{folder} already holds a run. Choose another folder, or go on with: hmodrl resume {folder}")


def _new_folder(name: str) -> Path:
    stamp = f"outputs/{file_name(name)}/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    path, attempt = Path(stamp), 1
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        try:
            path.mkdir()
            return path
        except FileExistsError:
            path = Path(f"{stamp}_{(attempt := attempt + 1)}")


def save_config(folder: Path, config: settings.Config, spaces: Spaces) -> None:
    """A saved run holds every module itself, so where they were loaded from is left out."""
    data = config.model_dump(mode="json")
    for layer in data["layers"].values():
        (layer["gate"] or {}).pop("load", None)
        for module in layer["modules"].values():
            module["load"] = None
    write_json(folder / RUN, {"config": data, "spaces": spaces.model_dump(mode="json")})


def save_hierarchy(folder: Path, hierarchy: Hierarchy) -> None:
    for layer in hierarchy.layers:
        for member in layer.members:
            save_module(member, inside(folder, "modules", file_name(layer.name), file_name(member.name)))
        if weights := getattr(layer.gate, "weights", None):
            write_arrays(inside(folder, "gates", file_name(layer.name)) / WEIGHTS, weights)


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    config: settings.Config  # each module's `load` points into the folder
    spaces: Spaces


def open_run(
    run: str | Path, trust: bool = False, overrides: Mapping[str, Any] | None = None, point: int | None = None
) -> SavedRun:
    """`overrides` maps dotted keys to new values. They are the caller's own, and need no trust."""
    folder = Path(run).expanduser()
    if not (folder / RUN).is_file():
        raise UserError(f"{folder} is not a run's folder: it has no {RUN}.")
    saved = read_json(inside(folder, RUN))
    spaces = settings.parse(Spaces, saved.get("spaces"), f"{folder / RUN}: spaces")
    data = settings.parse(settings.Config, saved.get("config"), f"{folder / RUN}: config").model_dump(mode="json")
    if point is not None:
        data = overridden(data, _point(folder, point))
    require_trust(data, folder, trust)
    config = settings.parse(settings.Config, data)
    data = config.model_dump(mode="json")
    for name, layer in data["layers"].items():
        if layer["gate"] and (folder / "gates" / file_name(name)).exists():
            layer["gate"]["load"] = str(inside(folder, "gates", file_name(name)))
        for key, module in layer["modules"].items():
            if module is not None:
                module["load"] = str(inside(folder, "modules", file_name(name), file_name(key)))
    return SavedRun(folder, settings.parse(settings.Config, overridden(data, overrides or {})), spaces)


def _point(folder: Path, point: int) -> dict[str, Any]:
    """A point of a front is a set of overrides."""
    points = read_json(inside(folder, SUMMARY)).get("points")
    if not points:
        raise UserError(f"{folder} has no front to take a point from. A pareto run has one.")
    if not -len(points) <= point < len(points):
        raise UserError(f"The front of {folder} has the points 0 to {len(points) - 1}, and no point {point}.")
    return points[point]


def overridden(data: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `data` with each dotted key set. A key that adds a layer or a module starts with +."""
    data = copy.deepcopy(data)
    for dotted, value in overrides.items():
        keys = dotted.lstrip("+").split(".")
        node: Any = data
        for depth, key in enumerate(keys):
            names_a_part = keys[0] == "layers" and (depth == 1 or (depth == 3 and keys[2] == "modules"))
            if isinstance(node, list) and key.isdigit() and int(key) < len(node):
                index: Any = int(key)
            elif isinstance(node, dict):
                index = key
                if names_a_part and key not in node and not dotted.startswith("+"):
                    raise UserError(f"{dotted}: there is no {key!r}. {choices(key, node)} To add it, start with +.")
                if node.get(key) is None:
                    node[key] = {}
            else:
                raise UserError(f"{dotted}: {'.'.join(keys[:depth])} has no key {key!r}.")
            if depth == len(keys) - 1:
                both = isinstance(value, dict) and isinstance(node[index], dict)
                node[index] = settings.merged(node[index], value) if both else value
            elif keys[depth + 1 :] == ["kind"] and keys[depth - 1] != "modules":
                node[index] = settings.merged(node[index], {"kind": value})
            node = node[index]
    return data
