"""Turns `kind: name` into an object. Built-in kinds are found by their class's name, so there is no registry.

`kind: reach` among the objectives is the class `ReachObjective`, wherever in the package it is.
"""

import functools
import inspect
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import create_model

from hmodrl.errors import UserError, choices
from hmodrl.live import Live, import_code, opened
from hmodrl.schema import Configured, Settings, parse


@functools.cache
def built_in(family: str) -> dict[str, str]:
    """Each kind of `family`, and where its class is. Reading the sources is far quicker than importing them."""
    root, found = Path(__file__).parent, {}
    for file in root.glob("*/**/*.py"):
        for name in re.findall(rf"^class ([A-Z]\w+){family.title()}\b", file.read_text("utf-8"), re.MULTILINE):
            module = ".".join(file.relative_to(root.parent).with_suffix("").parts)
            found[re.sub(r"\B([A-Z])", r"_\1", name).lower()] = f"{module}:{name}{family.title()}"
    return dict(sorted(found.items()))


def find(family: str, kind: str | Live, where: str) -> Any:
    if isinstance(kind, Live):
        return kind.get()
    if ":" in kind:
        return import_code(kind)
    if kind not in built_in(family):
        known = choices(kind, built_in(family))
        raise UserError(f"{where}: there is no {family} {kind!r}. {known} Name your own as package.module:Name.")
    return pkgutil.resolve_name(built_in(family)[kind])


def checked_args(maker: Callable, args: dict[str, Any], where: str, offered: tuple[str, ...]) -> dict[str, Any]:
    """`args`, checked against the annotations of those of `maker`'s parameters that are not `offered`."""
    return dict(parse(_schema(maker, offered), opened(args), where))


def make(maker: Callable, args: dict[str, Any], where: str, **offered: Any) -> Any:
    """Call `maker` with the user's `args`, and with each thing on offer that it names as a parameter."""
    checked = checked_args(maker, args, where, tuple(offered))
    try:
        part = maker(**_wanted(maker, offered), **checked)
        if isinstance(part, Configured) and (attach := getattr(part, "attach", None)):
            attach(**_wanted(attach, offered))
        return part
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def _wanted(function: Callable, offered: dict[str, Any]) -> dict[str, Any]:
    return {name: offered[name] for name in inspect.signature(function).parameters if name in offered}


class Adapter:
    """The user's function or object, with its protocol's defaults for whatever it does not offer."""

    def __init__(self, part: Any, protocol: type) -> None:
        self.part, self.protocol = part, protocol

    def __call__(self, *arguments: Any) -> Any:
        return self.part(*arguments)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("part", "protocol"):
            raise AttributeError(name)
        if hasattr(self.part, name):
            return getattr(self.part, name)
        default = inspect.getattr_static(self.protocol, name)
        return default.__get__(self) if hasattr(default, "__get__") else default


def adapted(part: Any, protocol: type) -> Any:
    """`part`, an object or a class, with all of `protocol`."""
    return part if protocol in (part if inspect.isclass(part) else type(part)).__mro__ else Adapter(part, protocol)


@functools.cache
def _schema(maker: Callable, offered: tuple[str, ...]) -> type[Settings]:
    ours = getattr(maker, "__module__", "").startswith("hmodrl.")
    parameters = inspect.signature(maker, eval_str=ours).parameters.values()
    fields: dict[str, Any] = {
        p.name: (p.annotation if ours else Any, ... if p.default is p.empty else p.default)
        for p in parameters
        if p.name not in offered and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    keywords = {"extra": "allow" if takes_any else "forbid"}
    return create_model("Arguments", __base__=Settings, __cls_kwargs__=keywords, **fields)
