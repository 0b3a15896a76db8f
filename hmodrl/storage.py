"""Files that hold data and never code, written whole or not at all."""

import json
import mmap
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hmodrl.errors import UserError

FORMAT = 2
PIECE = 2**24  # bytes. A larger array in a checkpoint stays on disk, and is copied from there piece by piece
MAX_JSON_BYTES = 64 * 2**20


def file_name(name: str) -> str:
    """`name`, with the characters that a folder's name cannot hold written as %XX."""
    return re.sub(r'[\x00-\x1f%/\\:*?"<>|]|^\.|[. ]$', lambda found: f"%{ord(found[0]):02X}", name)


def inside(folder: Path, *names: str) -> Path:
    """The path `folder/names…`, unless a link leads it out of `folder`."""
    path = folder.joinpath(*names)
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{path} is a link to somewhere outside {folder}. Copy the real file in.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` once it is safely on disk."""
    scratch = path.with_name(f".{path.name}.partial") / path.name  # in a folder, with any that a library adds to it
    try:
        _remove(scratch.parent)  # what a kill left
        scratch.parent.mkdir(parents=True)
        scratch.touch()
        usual = scratch.stat().st_mode
        yield scratch
        scratch.chmod(usual)  # safetensors makes a file that only its owner can read
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot write {path}: {error}. What was saved before is unchanged.") from None
    finally:
        with suppress(OSError):
            _remove(scratch.parent)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose contents take the place of those of the same name in `folder` once all are written."""
    scratch = folder / ".partial"
    try:
        _remove(scratch)
        (scratch / "new").mkdir(parents=True)
        yield scratch / "new"
        for path in sorted((scratch / "new").iterdir()):
            if (folder / path.name).is_dir():
                (folder / path.name).rename(scratch / f"old {path.name}")
            path.replace(folder / path.name)
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error}.") from None
    finally:
        with suppress(OSError):
            _remove(scratch)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, data: dict[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT} | data, indent=2, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    return read_versioned(path)[0]


def read_versioned(path: Path) -> tuple[dict[str, Any], int]:
    """A JSON file's data, and its format."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            data = json.loads(file.read(min(path.stat().st_size, MAX_JSON_BYTES)))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}.") from None
    version = data.pop("format", None) if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} has no format version, so hmodrl did not write it.")
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, and this hmodrl reads up to {FORMAT}. Upgrade hmodrl.")
    return data, version


def write_arrays(path: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as scratch:
        save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, scratch, metadata)


def read_arrays(path: Path, mapped: bool = False) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays of a safetensors file, and its metadata. With `mapped`, large arrays are not read yet."""
    try:
        with safe_open(path, "np") as file, path.open("rb") as raw:
            header = json.loads(raw.read(int.from_bytes(raw.read(8), "little")))
            arrays: dict[str, np.ndarray] = {}
            for name in file.offset_keys():
                (start, stop), shape = header[name]["data_offsets"], tuple(header[name]["shape"])
                if mapped and stop - start > PIECE:
                    arrays[name] = np.memmap(path, file.get_slice(name)[:1].dtype, "r", raw.tell() + start, shape)
                else:
                    arrays[name] = file.get_tensor(name)
            return arrays, file.metadata() or {}
    except (OSError, SafetensorError, TypeError) as error:
        raise UserError(f"{path} is missing or damaged: {error}.") from None


def write_tree(path: Path, tree: Any) -> None:
    """Save nested dicts and lists of arrays and JSON values, as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise UserError(f"Cannot save a {type(value).__name__}. Keep state in dicts of NumPy arrays.")
        arrays[name := str(len(arrays))] = value
        return {"$array": name}

    write_arrays(path, arrays, {"tree": json.dumps(tree, default=set_aside)})


def read_tree(path: Path) -> Any:
    arrays, metadata = read_arrays(path, mapped=True)
    try:
        return json.loads(metadata["tree"], object_hook=lambda d: arrays[d["$array"]] if "$array" in d else d)
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} is damaged: {error!r}.") from None


def fill(arrays: Mapping[str, np.ndarray], saved: Mapping[str, np.ndarray], source: object) -> None:
    """Copy `saved` into `arrays`, which must have the same names and shapes."""
    for name in sorted(arrays.keys() | saved.keys()):
        expected, found = (side[name].shape if name in side else "nothing" for side in (arrays, saved))
        if expected != found:
            raise UserError(f"{source} does not match its description: {name} is {found}, not {expected}.")
        if saved[name].dtype.kind == "f" and any(np.isnan(piece).any() for _, piece in _pieces(saved[name])):
            raise UserError(f"{source} is damaged: {name} holds NaN.")
    for name, array in arrays.items():
        for where, piece in _pieces(saved[name]):
            array[where] = piece


def _pieces(array: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The memory of each piece of an array on disk is given back before the next is read."""
    if not isinstance(array.base, mmap.mmap) or not hasattr(mmap, "MADV_DONTNEED"):
        yield ..., array
        return
    rows = max(PIECE // array[0].nbytes, 1)
    for start in range(0, len(array), rows):
        yield slice(start, start + rows), array[start : start + rows]
        array.base.madvise(mmap.MADV_DONTNEED)
