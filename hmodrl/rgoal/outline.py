"""What a planner means to do at one step, in plain data, for reports and for the user."""

from collections.abc import Iterable, Sequence
from typing import Any


def outline(
    landmarks: Iterable[tuple[str, Any]], legs: Sequence[tuple[str, float]], cost: float | None, unit: str,
    task: dict[str, Any] | None = None,
) -> dict[str, Any]:  # fmt: skip
    """The form that every planner's `outline` gives.

    landmarks   each with its `name`, and `at`: its state or position, or None
    subgoal     the name of the one that it is heading for, or None
    legs        still to go, in order: each `to` a landmark, at the `cost` that the planner expects
    cost        until the end, or None if it knows no way
    unit        of the costs: "steps", or "reward" for the environment's reward with its sign turned
    task        `status` (under way, done or failed) and the task that is `left`; None for a plain goal
    """
    return {
        "landmarks": [{"name": name, "at": at} for name, at in landmarks],
        "subgoal": legs[0][0] if legs else None,
        "legs": [{"to": name, "cost": float(length)} for name, length in legs],
        "cost": None if cost is None else float(cost),
        "unit": unit,
        "task": task,
    }
