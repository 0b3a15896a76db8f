"""Objectives and connections, in a reader's words."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from hmodrl import settings
from hmodrl.hierarchy.words import listed

EVIDENCE = {
    "confidence": "how sure the module is of its choice",
    "regret": "how much the module would lose if a rival acted",
    "per_output": "the probability that the module gives its leading output",
}


def part(config: settings.Kind) -> str:
    """Such as `abam · decay 0.5`."""
    words = [
        f"{k} {x if isinstance(x, str) else json.dumps(x, ensure_ascii=False, default=str)}"
        for k, x in config.args.items()
    ]
    return " · ".join([str(config.kind), *words]).translate(str.maketrans("", "", '"{}'))


def objective(config: settings.Objective, names: Sequence[str]) -> str:
    """`names` are those of the reward's components."""
    args: Any = config.args
    try:
        match config.kind:
            case "reward":
                return f"earn {_reward(args, names)}" + ", once" * bool(args.get("until_reward"))
            case "bonus":
                return f"earn the reward, and bonuses for {listed(list(args['bonuses']))}"
            case "reach" | "travel":
                state = listed([f"{name} {value}" for name, value in args["state"].items()])
                return f"reach {state}" + (
                    f", and earn {_reward(args, names)} on the way" if args.get("weights") else ""
                )
            case "event" | "skill":
                event = args["key"] if args.get("value") is None else f"{args['key']} = {args['value']}"
                return f"make {event} happen" + ", and no other event" * bool(args.get("others"))
    except (LookupError, TypeError, AttributeError, ValueError):  # a run that was not opened has unchecked arguments
        pass
    return part(config)


def _reward(args: Mapping[str, Any], names: Sequence[str]) -> str:
    if (component := args.get("component")) is not None:
        return component if isinstance(component, str) else names[component]
    if (weights := args.get("weights")) is None:
        return "the summed reward" if len(names) > 1 else "the reward"
    pairs = weights.items() if isinstance(weights, Mapping) else zip(names, weights, strict=False)
    return " + ".join(f"{weight:.2g} × {name}" for name, weight in pairs if weight)


def evidence(arbiter: Any) -> str:
    """What feeds the accumulators of an arbiter, if it is ABAM."""
    if (fed := EVIDENCE.get(getattr(arbiter, "evidence", ""))) is None:
        return ""
    if not arbiter.decay:
        return f"A bar shows {fed} at this step. λ is 0, so nothing builds up."
    return f"At each step a bar keeps {arbiter.decay:.3g} of itself (λ), and gains by {fed}."
