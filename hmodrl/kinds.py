"""Turns `kind: name` into an object. Built-in kinds are found by their class's name, so there is no registry.

`kind: reach` among the objectives is the class `ReachObjective`, wherever in the package it is.
"""

import functools
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import create_model

from hmodrl.errors import UserError, choices
from hmodrl.settings import Settings, parse


def import_code(name: str) -> Any:
    """The object called `package.module:Name`. The working folder is searched last."""
    if ":" not in name:
        raise UserError(f"Cannot import {name}. Name code as package.module:Name, with a colon.")
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {name}: {error}. Name your own code as package.module:Name.") from None


@functools.cache
def built_in(family: str) -> dict[str, str]:
    """Each kind of `family`, and where its class is. Reading the sources is far quicker than importing them."""
    root, found = Path(__file__).parent, {}
    for file in root.glob("*/**/*.py"):
        for name in re.findall(rf"^class ([A-Z]\w+){family.title()}\b", file.read_text("utf-8"), re.MULTILINE):
            module = ".".join(file.relative_to(root.parent).with_suffix("").parts)
            found[re.sub(r"\B([A-Z])", r"_\1", name).lower()] = f"{module}:{name}{family.title()}"
    return dict(sorted(found.items()))


def find(family: str, kind: str, where: str) -> Any:
    if ":" in kind:
        return import_code(kind)
    if kind not in built_in(family):
        known = choices(kind, built_in(family))
        raise UserError(f"{where}: there is no {family} {kind!r}. {known} Name your own as package.module:Name.")
    return pkgutil.resolve_name(built_in(family)[kind])


def checked_args(maker: Callable, args: dict[str, Any], where: str, offered: tuple[str, ...]) -> dict[str, Any]:
    """`args`, checked against the annotations of those of `maker`'s parameters that are not `offered`."""
    return dict(parse(_schema(maker, offered), args, where))


def make(maker: Callable, args: dict[str, Any], where: str, **offered: Any) -> Any:
    """Call `maker` with the user's `args`, and with each thing on offer that it names as a parameter."""
    checked = checked_args(maker, args, where, tuple(offered))
    wanted = {name: offered[name] for name in inspect.signature(maker).parameters if name in offered}
    try:
        return maker(**wanted, **checked)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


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
