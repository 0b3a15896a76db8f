"""A loaded module brings what it is. What the config says of that must take effect, agree with it, or be refused."""

from pathlib import Path
from typing import Any

import numpy as np

from hmodrl import schema, settings
from hmodrl.errors import UserError
from hmodrl.io.modules import IDENTITY, Description, read_description
from hmodrl.live import Live
from hmodrl.storage import file_name

AIMS = {"objective", "gamma", "ends_with_episode"}  # these can change if it learns on
FREE = {"args", "priority"}  # and these at any time


def loaded(
    module: settings.Module, config: settings.Config, place: tuple[str, str], targets: dict[str, Any], trust: bool,
    learns: bool,
) -> settings.Module:  # fmt: skip
    """`place` is the names of its layer and of itself."""
    folder, where = Path(str(module.load)).expanduser(), "layers.{}.modules.{}".format(*place)
    saved, learns = read_description(folder, trust), learns and module.frozen is False
    given, result = module.model_dump(exclude_unset=True), saved.model_dump(include=IDENTITY)
    typed = config.typed or ()

    def is_typed(key: str) -> bool:
        return bool(schema.under(typed, f"{where}.{key}", f"layers.{place[0]}.each.{key}"))

    # What an experiment says of a new module gives way to a module that is loaded in its place.
    written = config.typed is None or (learns and not is_typed("load") and f"layers.{place[0]}.load" not in typed)
    own = {
        k: given[k]
        for k in IDENTITY & given.keys()
        if given[k] is not None and (written or is_typed(k) or k == "priority")
    }
    if learns and "gamma" in typed:
        own.setdefault("gamma", config.gamma)
    for key, value in own.items():
        both = isinstance(value, dict) and isinstance(result[key], dict)
        value = schema.merged(result[key], value) if both and not _is_live(value) else value
        given_again = _is_live(value) and result[key] is not None and result[key] != "dqn"
        if not (
            key in FREE or given_again or (key in AIMS and learns) or _plain(key, value) == _plain(key, result[key])
        ):
            remedy = "Only more training can change that: train it with frozen=false" if key in AIMS else "Leave it out"
            raise UserError(f"{where}.{key} is {given.get(key)}, and {folder} was saved with {result[key]}. {remedy}.")
        result[key] = value
    if folder.name == file_name(place[1]) and "state" not in own.get("objective", ()):
        _require_same_targets(saved, place[1], targets, f"{where}: {folder}")
    return schema.parse(settings.Module, given | result, where)


def _is_live(value: Any) -> bool:
    """Such an object cannot be compared with the one that was saved, and takes its place."""
    return isinstance(value.get("kind") if isinstance(value, dict) else value, Live)


def _plain(key: str, value: Any) -> Any:
    if key == "network":
        return schema.parse(settings.Network, value, "network")
    return sorted(value) if key == "inputs" else value


def _require_same_targets(saved: Description, name: str, targets: dict[str, Any], who: str) -> None:
    """Two maps can have the same spaces, and their places elsewhere."""
    sought = {name: saved.objective.args.get("state")}
    for value in saved.args.values():
        sought |= value if isinstance(value, dict) else {}
    for target in sorted(sought.keys() & targets.keys()):
        state, here = sought[target], targets[target]
        if (
            isinstance(state, dict)
            and state.keys() == here.keys()
            and not all(np.array_equal(state[k], here[k]) for k in here)
        ):
            raise UserError(
                f"{who} learned that {target} is at {state}, and in this environment it is at {here}. "
                "It was trained on another map: train a new module here."
            )
