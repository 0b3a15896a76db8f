"""Settings as JSON. An object of the user's is pickled beside the file, and opened only with trust."""

import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import cloudpickle
import numpy as np

from hmodrl.errors import UserError
from hmodrl.io.trust import TO_TRUST
from hmodrl.live import Live
from hmodrl.storage import inside, replacing

OBJECTS = "objects"
TYPES = {np.dtype(code).name: code for code in "?bBhHiIlLqQefd"} | {"U": "U"}
PYTHON = "{}.{}".format(*sys.version_info)
INSTALLED = (str(Path(__file__).parents[1]) + os.sep, sysconfig.get_path("stdlib"), *site.getsitepackages())
_PICKLES: WeakKeyDictionary[Live, bytes | None] = WeakKeyDictionary()


class Saved(Live):
    """An object in a saved run or module. It is read when it is first needed, which may be never."""

    def __init__(self, entry: dict[str, Any], folder: Path, trust: bool) -> None:
        self.entry, self.folder, self.trust = entry, folder, trust
        self.pickled = inside(folder, OBJECTS, str(entry["file"])).read_bytes() if entry.get("file") else None

    @property
    def obstacle(self) -> str | None:
        instead = f"Give it again, as the override {self.entry.get('key')}."
        if self.pickled is None:
            return f"{self.folder} was saved without {self}, which could not be pickled. {instead}"
        if not self.trust:
            return f"{self.folder} holds the Python object {self}. {TO_TRUST}"
        if (python := self.entry.get("python")) != PYTHON:
            return f"{self} in {self.folder} was pickled by Python {python}, and this is {PYTHON}. {instead}"
        return None

    def get(self) -> Any:
        if not hasattr(self, "_thing"):
            if self.obstacle:
                raise UserError(self.obstacle)
            try:
                self._thing = pickle.loads(self.pickled or b"")
            except Exception as error:  # it runs the object's own code
                raise UserError(f"Cannot restore {self} from {self.folder}: {error!r}.") from error
        return self._thing

    def __str__(self) -> str:
        return str(self.entry["$object"])


def encoded(data: Any, folder: Path, key: str = "") -> Any:
    """`data` as JSON values. Under `args`, a tuple, an array or a number as a key comes back as it was."""
    exact = "args" in key.split(".")
    if isinstance(data, dict) and all(isinstance(name, str) for name in data):
        return {name: encoded(value, folder, f"{key}.{name}".lstrip(".")) for name, value in data.items()}
    if isinstance(data, dict):
        return {"$items": encoded([list(item) for item in data.items()], folder, key)}
    if isinstance(data, list | tuple):
        values = [encoded(value, folder, f"{key}.{index}") for index, value in enumerate(data)]
        return {"$tuple": values} if exact and isinstance(data, tuple) else values
    if isinstance(data, np.ndarray) and data.dtype.kind in "biufU":
        return {"$array": data.tolist(), "dtype": "U" if data.dtype.kind == "U" else data.dtype.name}
    if isinstance(data, np.generic | Path):
        return data.item() if isinstance(data, np.generic) else str(data)
    if data is None or isinstance(data, str | int | float):
        return data
    return _save(data if isinstance(data, Live) else Live(data), folder, key)


def decoded(data: Any, folder: Path, trust: bool) -> Any:
    if isinstance(data, list):
        return [decoded(value, folder, trust) for value in data]
    if not isinstance(data, dict):
        return data
    try:
        if "$object" in data:
            return Saved(data, folder, trust)
        if "$array" in data:
            return np.array(data["$array"], TYPES[data["dtype"]])
        if "$tuple" in data:
            return tuple(decoded(data["$tuple"], folder, trust))
        if "$items" in data:
            return dict(decoded(data["$items"], folder, trust))
    except (KeyError, TypeError, ValueError, OverflowError, OSError) as error:
        raise UserError(f"{folder} is damaged: {error}.") from None
    return {name: decoded(value, folder, trust) for name, value in data.items()}


def _save(live: Live, folder: Path, key: str) -> dict[str, Any]:
    if isinstance(live, Saved):
        entry, pickled = live.entry, live.pickled
    else:
        thing = live.get()
        acts = isinstance(thing, type) or getattr(thing, "reached", None) is not None  # said of an objective
        if live not in _PICKLES:  # once, so that every checkpoint holds the same file
            _PICKLES[live] = _pickled(thing)
        entry, pickled = {"$object": str(live), "python": PYTHON, "acts": acts}, _PICKLES[live]
    name = pickled and f"{hashlib.sha256(pickled).hexdigest()[:16]}.pickle"
    if pickled and name:
        with replacing(inside(folder, OBJECTS, name)) as scratch:
            scratch.write_bytes(pickled)
    return entry | {"key": key, "file": name}


def _pickled(thing: Any) -> bytes | None:
    """With its code, unless that belongs to an installed library. None for one that holds a socket or the like."""
    parts = [thing, getattr(thing, "unwrapped", thing), *(thing.modules() if hasattr(thing, "named_modules") else ())]
    try:
        with _by_value({getattr(part, "__module__", "") for part in parts}):
            return cloudpickle.dumps(thing)
    except Exception:  # it runs the object's own code
        return None


@contextmanager
def _by_value(names: set[str]) -> Iterator[None]:
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value() if name in sys.modules]
    own = [module for module in modules if not str(getattr(module, "__file__", INSTALLED[0])).startswith(INSTALLED)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
