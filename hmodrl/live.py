"""The user's own objects in a config. One that can be imported goes by its name, and any other is held as it is."""

import ast
import importlib.util
import pkgutil
import sys
from pathlib import Path
from typing import Any

from hmodrl.errors import UserError

DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
TRAINING_CALLS = {"train", "learn", "resume"}


class Live:
    """Holds an environment, a lambda, a network or the like, and keeps it from being copied or taken apart."""

    def __init__(self, thing: Any) -> None:
        self._thing = thing

    def get(self) -> Any:
        return self._thing

    def __deepcopy__(self, _: object) -> "Live":
        return self

    def __str__(self) -> str:
        return getattr(self._thing, "__name__", type(self._thing).__name__)


def opened(data: Any) -> Any:
    """`data`, with the objects in the place of their holders."""
    if type(data) is dict:
        return {key: opened(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(opened, data))
    return data.get() if isinstance(data, Live) else data


def name_or_hold(thing: Any) -> str | Live:
    """`package.module:Name` for a class or function that importing would give back, and do nothing else."""
    if isinstance(thing, str | Live):
        return thing
    module, name = sys.modules.get(getattr(thing, "__module__", "")), getattr(thing, "__qualname__", "")
    if module is None or getattr(module, name, None) is not thing:
        return Live(thing)
    if module.__name__ != "__main__":
        return f"{module.__name__}:{name}"
    file = Path(getattr(module, "__file__", ""))
    own = module.__spec__.name if module.__spec__ else file.stem  # later, a script can be imported by its own name
    if own.replace(".", "_").isidentifier() and file.is_file() and _only_defines(ast.parse(file.read_bytes())):
        return f"{own}:{name}" if sys.modules.setdefault(own, module) is module else Live(thing)
    return Live(thing)


def import_code(name: str) -> Any:
    """The object called `package.module:Name`. The working folder is searched last."""
    if ":" not in name:
        raise UserError(f"Cannot import {name}. Name code as package.module:Name, with a colon.")
    if "" not in sys.path:
        sys.path.append("")
    try:
        _require_no_script(name.partition(":")[0])
        return pkgutil.resolve_name(name)
    except UserError:
        raise
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {name}: {error}. Name your own code as package.module:Name.") from None


def _is_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)


def _only_defines(script: ast.Module) -> bool:
    """Whether all that it does is under a main guard."""
    rest = [node for node in script.body if not isinstance(node, DEFINITIONS) and not _is_guard(node)]
    return not _calls(rest) and len(rest) < len(script.body)


def _calls(nodes: list[Any]) -> set[str]:
    calls = (inner.func for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Call))
    return {getattr(function, "attr", getattr(function, "id", "")) for function in calls}


def _require_no_script(module: str) -> None:
    """Importing a file that trains, outside a main guard, would do all of that again."""
    spec = None if module in sys.modules else importlib.util.find_spec(module)
    if not (spec and str(spec.origin).endswith(".py")) or b"hmodrl" not in (
        text := Path(str(spec.origin)).read_bytes()
    ):
        return
    body = ast.parse(text, str(spec.origin)).body
    called = _calls([node for node in body if not isinstance(node, DEFINITIONS) and not _is_guard(node)])
    for _ in body:
        called |= _calls([node for node in body if isinstance(node, ast.FunctionDef) and node.name in called])
    if called & TRAINING_CALLS:
        raise UserError(
            f"{spec.origin} is a script that trains, and importing it would run it again. "
            'Put what it does under `if __name__ == "__main__":`, or move its definitions to a file of their own.'
        )
