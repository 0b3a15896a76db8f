"""A built-in experiment as plain keys. It needs no Hydra application, so it also works inside the user's own."""

import functools
from typing import Any

from omegaconf import OmegaConf

from hmodrl import schema, settings
from hmodrl.cli.user_configs import BUILT_IN, config_files
from hmodrl.errors import UserError, choices


def preset(name: str, changes: dict[str, Any]) -> dict[str, Any]:
    """`changes` are laid over it as if they had been typed."""
    data: Any = OmegaConf.to_container(_merged(name))
    let_general_keys_win(data, list(schema.dotted(changes)))
    known = {"gamma": changes.get("gamma", data.get("gamma")), "eval": data.get("eval", {}) | changes.get("eval", {})}
    whole = OmegaConf.merge(
        settings.Config().model_dump(mode="json"), data, {k: x for k, x in known.items() if x is not None}
    )
    resolved: Any = OmegaConf.to_container(whole, resolve=True)
    return schema.merged({key: resolved[key] for key in data} | {"name": name}, changes)


def _merged(name: str) -> Any:
    files = {key.removeprefix("experiment/"): x for key, x in config_files(BUILT_IN).items() if "experiment/" in key}
    if name not in files:
        raise UserError(f"There is no built-in experiment {name!r}. {choices(name, files)}")
    own: Any = OmegaConf.load(files[name])
    return OmegaConf.merge({}, *(_merged(base) for base in own.pop("defaults", []) if base != "_self_"), own)


def let_general_keys_win(data: dict[str, Any], keys: list[str]) -> None:
    """What is typed for all must hold for each, even where the experiment gives one its own.

    That is `trainer.*` in every stage, `gamma` and `network.*` in every module, and a layer's `each.*` in its modules.
    """
    owners: list[tuple[str, Any]] = [(f"stages.{i}", stage) for i, stage in enumerate(data.get("stages") or ())]
    for name, layer in _mapping(data.get("layers")).items():
        owners.append((f"layers.{name}.each", _mapping(layer).get("each")))
        owners += [(f"layers.{name}.modules.{k}", m) for k, m in _mapping(_mapping(layer).get("modules")).items()]
    for key in keys:
        layer, is_each, own = key.partition(".each.")
        for where, owner in owners:
            general = (
                where.startswith(f"{layer}.modules.")
                if is_each
                else key.split(".")[0] in ("gamma", "trainer", "network")
            )
            if general and f"{where}.{own or key}" not in keys:
                *sections, option = (own or key).split(".")
                functools.reduce(lambda node, section: _mapping(node.get(section)), sections, _mapping(owner)).pop(
                    option, None
                )
            if key == f"{where}.steps" and f"{where}.at_least" not in keys:  # the floor was set for the old budget
                _mapping(owner).pop("at_least", None)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
