"""Opens whatever the user gave as `data`. That runs none of its code."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

from hmodrl.data.dataset import Dataset
from hmodrl.errors import UserError
from hmodrl.offline.kept import EXPERIENCE, read_kept

Source = str | os.PathLike | Any  # a run's folder, or a Minari dataset: its id, its folder, or the object


def read_dataset(source: Source) -> Dataset:
    is_named = isinstance(source, str | os.PathLike)
    if not is_named and not hasattr(source, "iterate_episodes"):
        raise UserError(f"data must be a run's folder, or a Minari dataset or its id, and is {source!r:.60}.")
    name = os.fspath(source) if is_named else getattr(source, "id", "given")
    try:
        if is_named and any((Path(name).expanduser() / ours).exists() for ours in ("run.json", EXPERIENCE)):
            return read_kept(Path(name).expanduser())
        minari = with_minari()
        return minari.read_minari(minari.open_minari(name) if is_named else source)
    except UserError as error:
        raise UserError(f"Cannot use the data {name}: {str(error).rstrip('.')}.") from None
    except Exception as error:  # a damaged file can fail anywhere in the libraries that read it
        raise UserError(f"Cannot read the data {name}, which may be damaged: {error!r:.300}.") from error


def with_minari() -> ModuleType:
    try:
        from hmodrl.offline import minari
    except ModuleNotFoundError as error:
        raise UserError(f"a Minari dataset needs {error.name}, from hmodrl's extra: pip install '.[minari]'") from None
    return minari


def lasting_name(source: Source) -> str | None:
    """What names it from any working folder. None for an object, which may hold only some of its episodes."""
    if not isinstance(source, str | os.PathLike):
        return None
    return str(path.resolve()) if (path := Path(source).expanduser()).exists() else os.fspath(source)
