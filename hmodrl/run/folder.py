"""A run's folder: what is written there, and how a saved run is opened again."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hmodrl import schema, settings
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.io import migrate
from hmodrl.io.modules import IDENTITY, save_module, save_weights
from hmodrl.io.objects import decoded, encoded
from hmodrl.io.trust import require_harmless, require_trust
from hmodrl.offline.sources import lasting_name
from hmodrl.run.plan import stage_env
from hmodrl.run.preferring import made_way
from hmodrl.spaces import Spaces
from hmodrl.storage import file_name, inside, read_json, read_versioned, write_json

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
    data: dict[str, Any] = config.model_dump() | {"data": lasting_name(config.data)}
    for layer in data["layers"].values():
        (layer["gate"] or {}).pop("load", None)
        for module in layer["modules"].values():
            module["load"] = None
    write_json(folder / RUN, {"config": encoded(data, folder), "spaces": spaces.model_dump(mode="json")})


def save_hierarchy(folder: Path, hierarchy: Hierarchy) -> None:
    for layer in hierarchy.layers:
        for member in layer.members:
            save_module(member, inside(folder, "modules", file_name(layer.name), file_name(member.name)))
        if layer.gate.weights:
            save_weights(layer.gate.weights, inside(folder, "gates", file_name(layer.name)))


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    config: settings.Config  # each module's `load` points into the folder
    spaces: Spaces
    as_saved: settings.Config | None  # before the caller's overrides, if it is not trusted

    def require_harmless(self, stages: bool) -> None:
        """Call it before making the run's environment or, with `stages`, those of its training too."""
        if config := self.as_saved:
            require_harmless(config.env, self.folder)
            for stage in config.stages or () if stages else ():
                require_harmless(stage_env(stage, config.env), self.folder)


def read_config(folder: Path, trust: bool) -> tuple[settings.Config, Spaces]:
    if not (folder / RUN).is_file():
        raise UserError(f"{folder} is not a run's folder: it has no {RUN}.")
    saved, version = read_versioned(inside(folder, RUN))
    spaces = schema.parse(Spaces, saved.get("spaces"), f"{folder / RUN}: spaces")
    config = schema.parse(settings.Config, decoded(saved.get("config"), folder, trust), f"{folder / RUN}: config")
    return schema.parse(settings.Config, migrate.config(config.model_dump())) if version == 1 else config, spaces


def open_run(
    run: str | Path, trust: bool = False, overrides: Mapping[str, Any] | None = None, point: int | None = None
) -> SavedRun:
    """`overrides` maps dotted keys to new values. They are the caller's own, and need no trust."""
    folder = Path(run).expanduser()
    config, spaces = read_config(folder, trust)
    data = config.model_dump()
    if point is not None:
        data = overridden(data, _point(folder, point))
    require_trust(data, folder, trust)
    as_saved = schema.parse(settings.Config, data)
    data = as_saved.model_dump()
    for name, layer in data["layers"].items():
        layer["each"] = {}
        if layer["gate"] and (folder / "gates" / file_name(name)).exists():
            layer["gate"]["load"] = str(inside(folder, "gates", file_name(name)))
        for key, module in layer["modules"].items():
            if module is not None:  # what it is comes from its own folder
                own = inside(folder, "modules", file_name(name), file_name(key))
                layer["modules"][key] = {k: module[k] for k in module.keys() - IDENTITY | {"priority"}} | {
                    "load": str(own)
                }
    overrides = dict(overrides or {})
    typed = schema.dotted(overrides)
    if typed.keys() & {"env.id", "env.factory"}:
        data["env"] |= {"id": None, "factory": None}
    if schema.under(typed, "env.wrappers"):
        data["env"]["statistics"] = None
    data = overridden(made_way(data, overrides, point), overrides)
    for name, layer in data["layers"].items():
        _hand_down(layer, f"layers.{name}", typed)
    config = schema.parse(settings.Config, data).with_typed(overrides)
    return SavedRun(folder, config, spaces, None if trust else as_saved)


def _hand_down(layer: Any, where: str, typed: Collection[str]) -> None:
    """A saved module has every key of its own, so what is typed for its whole layer must take their place."""
    if not isinstance(layer, dict) or not isinstance(layer.get("modules"), dict):
        return
    for name, module in layer["modules"].items():
        keys = [*layer["each"]] if isinstance(layer.get("each"), dict) else []
        if isinstance(layer.get("load"), str) and Path(layer["load"], file_name(name)).expanduser().is_dir():
            keys.append("load")
        for key in keys:
            if isinstance(module, dict) and not schema.under(typed, f"{where}.modules.{name}.{key}"):
                module.pop(key, None)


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
    data = _copied(data)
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
                both = isinstance(value, dict) and isinstance(node[index], dict) and keys != ["task"]
                node[index] = schema.merged(node[index], value) if both else value
            elif keys[depth + 1 :] == ["kind"] and keys[depth - 1] != "modules" and isinstance(node[index], dict):
                node[index] = schema.merged(node[index], {"kind": value})
            node = node[index]
    return data


def _copied(data: Any) -> Any:
    """Of the dicts and lists, and not of the user's objects in them."""
    if isinstance(data, dict):
        return {key: _copied(value) for key, value in data.items()}
    return [_copied(value) for value in data] if isinstance(data, list) else data
