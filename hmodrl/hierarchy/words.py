"""Numbers, lists, tasks and plans, as they are written in an explanation."""

from collections.abc import Mapping, Sequence
from typing import Any

MAX_LISTED = 4


def apart(first: float, second: float, digits: int = 3) -> tuple[str, str]:
    """Both, with as many more digits as it takes to tell them apart."""
    digits = next((n for n in range(digits, 10) if f"{first:.{n}g}" != f"{second:.{n}g}"), digits)
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def listed(words: Sequence[str], noun: str = "", last: str = "and") -> str:
    """With a `noun`, a long list is only counted."""
    if noun and len(words) > MAX_LISTED:
        return f"{len(words)} {noun}"
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def task_in_words(task: Any, inner: bool = False) -> str:
    """Such as `(coffee and mail), then office, never plant`."""
    if not isinstance(task, Mapping):
        return str(task)
    kind = next((key for key in task if key != "never"), "all")
    parts = [task_in_words(part, True) for part in task.get(kind, ())]
    text = ", then ".join(parts) if kind == "sequence" else listed(parts, last="or" if kind == "any" else "and")
    text += f", and never {listed(task['never'], last='or')}" if task.get("never") else ""
    return f"({text})" if inner and (len(parts) > 1 or task.get("never")) else text


def cost_in_words(cost: float, unit: str) -> str:
    return f"{cost:.3g} step{'s' * (f'{cost:.3g}' != '1')}" if unit == "steps" and cost < 999 else f"{cost:.4g}"


def plan_in_words(planner: str, plan: Mapping[str, Any], past: bool = False) -> str:
    """From a planner's outline."""
    task, legs, unit = plan["task"], plan["legs"], plan["unit"]
    if task and task["status"] != "under way":
        return f"The task {'is done' if task['status'] == 'done' else 'has failed'}, so there is no subgoal."
    heads, expects, knows = ("headed", "expected", "knew") if past else ("heads", "expects", "knows")
    if not legs:
        return f"{planner} {knows} no way to go."
    first, *later = (f"{leg['to']} ({cost_in_words(leg['cost'], unit)})" for leg in legs)
    shown = later if len(later) <= MAX_LISTED else [*later[: MAX_LISTED - 1], f"{len(later) - MAX_LISTED + 1} more"]
    route = f"{planner} {heads} for {first}" + f", and then {listed(shown)}" * bool(later)
    if plan["cost"] is None:
        return f"{route}. It {knows} no way from there to the end."
    return f"{route}. It {expects} {'a cost of ' * (unit != 'steps')}{cost_in_words(plan['cost'], unit)} in all."
