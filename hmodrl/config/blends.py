"""What a preference and `blends` make of a layer's modules."""

import re
from typing import Any

from hmodrl import settings
from hmodrl.objectives.preference import as_weights, spread
from hmodrl.spaces import Spaces


def blend_modules(count: int, others: dict[str, Any], each: dict[str, Any], spaces: Spaces) -> dict[str, Any]:
    """`count` modules, each paid a weighting of the reward.

    Blends among the `others` have been loaded. They get company only if an objective is new, and so unknown to them.
    """
    taken = [int(name[5:]) for name in others if re.fullmatch(r"blend\d+", name)]
    if spaces.rewards < 2 or not count or (taken and all("load" in module for module in others.values())):
        return {}
    return {
        f"blend{number}": each | {"objective": {"kind": "reward", "weights": weights.tolist()}}
        for number, weights in enumerate(spread(spaces.rewards, count), max(taken, default=-1) + 1)
    }


def steered(module: settings.Module, preference: Any, spaces: Spaces) -> settings.Module:
    """A module that would be paid the plain sum is paid by the preference."""
    objective = module.objective
    weighted = any(objective.args.get(key) is not None for key in ("component", "weights"))
    if preference is None or objective.kind != "reward" or weighted:
        return module
    weights = as_weights(preference, spaces)
    return module.model_copy(update={"objective": settings.Objective(**objective.args | {"weights": weights.tolist()})})
