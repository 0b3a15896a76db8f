"""A planner's outline as the page draws it. A place is `[down, across]`."""

from typing import Any

import numpy as np

from hmodrl.hierarchy.record import Recording
from hmodrl.hierarchy.words import cost_in_words, task_in_words

Place = list[float] | None
POSITIONS = ("cell", "achieved_goal", "position")  # the parts that are tried first


def plan_view(plan: dict[str, Any] | None, floor: np.ndarray | None) -> tuple[dict[str, Place], dict[str, Any]]:
    """The landmarks' places by name, and the route."""
    if plan is None:
        return {}, {"legs": [], "task": "", "total": ""}
    task, unit = plan["task"], plan["unit"]
    status = task and {"done": "The task is done.", "failed": "The task has failed."}.get(task["status"])
    cells = None if floor is None else np.argwhere(floor)
    return {mark["name"]: _place(mark["at"], cells) for mark in plan["landmarks"]}, {
        "legs": [[leg["to"], cost_in_words(leg["cost"], unit)] for leg in plan["legs"]],
        "task": status or (f"Left to do: {task_in_words(task['left'])}." if task else ""),
        "total": f"{cost_in_words(plan['cost'], unit)} in all" if plan["cost"] and plan["legs"] else "",
    }


def trail(recording: Recording, floor: np.ndarray | None) -> list[Place]:
    """The agent's place at each step, if the observation shows one."""
    seen, cells = recording.obs, None if floor is None else np.argwhere(floor)
    for name in [*(name for name in POSITIONS if name in seen), *(seen if len(seen) == 1 else ())]:
        if all(places := [_place(at, cells) for at in seen[name].tolist()]):
            return places
    return []


def _place(at: Any, cells: np.ndarray | None) -> Place:
    """From a cell's number, or from one or two coordinates."""
    if isinstance(at, int) and cells is not None:
        return cells[at].tolist() if 0 <= at < len(cells) else None
    numbers = [] if at is None else [float(f"{x:.6g}") for x in np.ravel(at)]
    return [0.0, *numbers][-2:] if 1 <= len(numbers) <= 2 else None
