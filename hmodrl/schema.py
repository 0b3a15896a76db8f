"""How settings are checked, merged and named by dotted keys."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model, model_validator

from hmodrl.errors import UserError, choices


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config["extra"] == "forbid":
            for key in data.keys() - cls.model_fields.keys():
                raise ValueError(f"unknown key {key!r}. {choices(key, cls.model_fields)}")
        return data


class Configured:
    """A built-in part that is a dataclass of its config keys. A config holds those keys, and a run makes it from them.

    Whatever it needs of its surroundings is then handed to its `attach` method.
    """

    def __post_init__(self) -> None:
        schema = self._schema()
        vars(self).update(parse(schema, {key: getattr(self, key) for key in schema.model_fields}, type(self).__name__))

    def as_config(self) -> tuple[str, dict[str, Any]]:
        """Its kind, which is its class's name less the last word, and its keys."""
        words = re.findall("[A-Z][a-z]+", type(self).__name__)
        schema = self._schema()
        return "_".join(words[:-1]).lower(), schema(**{k: getattr(self, k) for k in schema.model_fields}).model_dump()

    @classmethod
    @functools.cache
    def _schema(cls: Any) -> type[Settings]:
        keys: Any = {
            f.name: (f.type, ... if f.default is dataclasses.MISSING else f.default) for f in dataclasses.fields(cls)
        }
        return create_model("Keys", __base__=Settings, **keys)


def dotted(overrides: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`, and no key with a +."""
    found: dict[str, Any] = {}
    for key, value in overrides.items():
        key = prefix + str(key).lstrip("+")
        found |= dotted(value, f"{key}.") if isinstance(value, dict) and value else {key: value}
    return found


def under(keys: Iterable[str], *prefixes: str) -> list[str]:
    """Those of the dotted `keys` that are one of `prefixes`, or lie under one."""
    return sorted(key for key in keys if f"{key}.".startswith(tuple(f"{prefix}." for prefix in prefixes)))


Model = TypeVar("Model", bound=BaseModel)


def parse(model: type[Model], data: Any, where: str = "") -> Model:
    """Check `data` against `model`. An error names the key, which lies under `where`."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise explained(error, where) from None


def explained(error: ValidationError, where: str) -> UserError:
    return UserError("\n".join(_explain(problem, where) for problem in error.errors()[:5]))


def _explain(problem: Any, where: str) -> str:
    key = ".".join(str(step) for step in (where, *problem["loc"]) if step != "") or "config"
    message = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list in [brackets]")
    value = "" if isinstance(problem["input"], dict) else f"={problem['input']!r:.60}"
    return f"{key}{value}: {message[0].lower()}{message[1:]}"


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, dict by dict. A part of another kind starts afresh."""
    if changes.get("kind", base.get("kind")) != base.get("kind") and "args" not in base:
        return changes
    both = {key for key in changes if isinstance(changes[key], dict) and isinstance(base.get(key), dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def changed(settings: Model, changes: dict[str, Any], where: str) -> Model:
    return parse(type(settings), merged(settings.model_dump(), changes), where)
