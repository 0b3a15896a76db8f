"""The keys `preference` and `at_least`, in a run. What answers them is imported late, because SciPy is slow to."""

import logging
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hmodrl import schema, settings
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.objectives.preference import as_floors, as_weights, component_names
from hmodrl.spaces import Spaces

if TYPE_CHECKING:
    from hmodrl.tradeoffs.preferences import Expectation

KEYS = ("preference", "at_least")
CHECKS = ("check", "front")  # the kinds of stage that give a layer checked policies


def require_answerable(config: settings.Config, spaces: Spaces, stages: Iterable[settings.Stage]) -> None:
    """Before any training."""
    as_weights(config.preference, spaces), as_floors(config.at_least, spaces)
    checked = any(stage.kind in CHECKS for stage in stages) or any(x.checked for x in config.layers.values())
    if config.at_least and not checked:
        raise UserError("at_least needs checked policies. Use experiment=per_objective, or a stage of kind check.")


def require_met(summary: Mapping[str, Any], outcome: str) -> None:
    """After training."""
    if summary.get("refused"):
        raise UserError(f"{summary['refused']} {outcome}")


def made_way(data: dict[str, Any], overrides: Mapping[str, Any], point: int | None) -> dict[str, Any]:
    """A saved config, less what `overrides` take the place of.

    A preference replaces the saved one or a saved point, and a point replaces saved floors. A connection or gate
    replaces the checked policies.
    """
    typed = schema.dotted(overrides)
    picks = point is not None or any(key.endswith(".checked.point") and x is not None for key, x in typed.items())
    if (asked := schema.under(typed, *KEYS)) and picks:
        raise UserError(f"A point is one policy, and {asked[0]} would choose another. Give only one of them.")
    data |= {key: None for key in KEYS if key in overrides} | ({"at_least": None} if picks else {})
    for name, layer in data["layers"].items():
        if layer["checked"] and schema.under(typed, f"layers.{name}.connection", f"layers.{name}.gate"):
            layer["checked"], data["at_least"] = None, None
        if layer["checked"] and asked:
            layer["checked"]["point"] = None
    return data


def act_as_preferred(hierarchy: Hierarchy, config: settings.Config, spaces: Spaces) -> "Expectation | None":
    """None for a hierarchy with no checked policies, which is left as it is."""
    checked = next((layer.checked for layer in hierarchy.layers if layer.checked), None)
    # In a saved run, a key that was typed must take effect. One that steered the training already has.
    asked = schema.under(config.typed or (), *KEYS) if _is_loaded(hierarchy) else []
    if checked is None and not asked:
        return None
    from hmodrl.tradeoffs.preferences import prefer

    at_least = config.at_least
    if checked and at_least and not asked and not checked.policies[0].episodes:
        logging.getLogger(__name__).warning("The policies have not been checked yet, so at_least does not hold.")
        at_least = None
    return prefer(hierarchy, spaces, config.preference, at_least, checked.point if checked else None)


def _is_loaded(hierarchy: Hierarchy) -> bool:
    return all(member.settings.load for layer in hierarchy.layers for member in layer.members)


def with_preference(
    hierarchy: Hierarchy, config: settings.Config, spaces: Spaces, preference: Any, at_least: Any
) -> tuple[settings.Config, "Expectation"]:
    """Make `hierarchy` act on them, and give the config that says so."""
    from hmodrl.tradeoffs.preferences import prefer, unchecked

    weights, floors = as_weights(preference, spaces), as_floors(at_least, spaces)
    for layer in (hierarchy[stage.layer] for stage in config.stages or () if stage.kind in CHECKS):
        if layer.checked is None:  # it has yet to learn, and the floors will be tested then
            layer.checked = schema.parse(settings.Checked, {"policies": unchecked(layer, spaces), "fingerprint": 0})
        if layer.checked.fingerprint == 0:
            at_least = None
    expected = prefer(hierarchy, spaces, preference, at_least)
    for layer in hierarchy.layers:
        layer.checked = layer.checked and layer.checked.model_copy(update={"point": None})
    limits = {name: x for name, x in zip(component_names(spaces), floors.tolist(), strict=True) if np.isfinite(x)}
    keys = {"preference": None if preference is None else weights.tolist(), "at_least": limits or None}
    return config.model_copy(update=keys), expected


def in_words(config: settings.Config) -> str:
    for layer in config.layers.values():
        if layer.checked and layer.checked.point is not None:
            return "a point of the front"
    preference = "the plain sum" if config.preference is None else f"the preference {config.preference}"
    return preference + (f" and at_least {config.at_least}" if config.at_least else "")
