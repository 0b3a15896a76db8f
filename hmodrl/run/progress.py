"""How far a run has come, and its checkpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.io import migrate
from hmodrl.run.folder import CHECKPOINT, CURVES, save_hierarchy
from hmodrl.storage import FORMAT, inside, read_tree, write_json, write_tree


@dataclass
class Progress:
    """All that training needs to go on, besides the hierarchy."""

    stage: int = 0  # the one under way
    stages: list[dict[str, Any]] = field(default_factory=list)  # what each has taken so far
    earlier: list[dict[str, Any]] = field(default_factory=list)  # the same, of trainers that were not kept
    trainers: dict[str, Any] = field(default_factory=dict)  # their states, by the stage's number
    selection: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    choosing_steps: int = 0
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    kept: dict[str, int] = field(default_factory=dict)  # how much experience has been written
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return sum(stage["env_steps"] for stage in (*self.earlier, *self.stages))

    @property
    def clock(self) -> int:
        """What curves are drawn against: the steps, and the updates that were made from data alone."""
        return self.steps + sum(stage["updates"] for stage in (*self.earlier, *self.stages) if "from_data" in stage)

    def start_afresh(self) -> None:
        """For other stages than those so far."""
        self.earlier, self.stages, self.trainers = self.earlier + self.stages, [], {}

    def set_aside(self, index: int) -> None:
        """That stage's trainer starts afresh, and what it has taken still counts."""
        self.trainers.pop(str(index), None)
        self.earlier.append(self.stages[index])
        self.stages[index] = {"env_steps": 0, "updates": 0}


@contextmanager
def restoring() -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError) as error:
        raise UserError(f"{CHECKPOINT} does not belong to this run, or is damaged: {error!r}.") from None


def save_checkpoint(folder: Path, hierarchy: Hierarchy, progress: Progress) -> None:
    """The modules, at their best so far, and then the checkpoint."""
    latest = hierarchy.get_state()
    try:
        for best in progress.selection.get("candidates", [])[:1]:
            hierarchy.set_state(best["state"])
        save_hierarchy(folder, hierarchy)
    finally:
        hierarchy.set_state(latest)
    write_json(inside(folder, CURVES), {"curves": progress.curves})
    tree = {"format": FORMAT, "hierarchy": latest, "progress": vars(progress), "step": progress.steps}
    write_tree(inside(folder, CHECKPOINT), tree)


def read_checkpoint(folder: Path, hierarchy: Hierarchy, components: int) -> tuple[Progress, dict[str, Any] | None]:
    """The progress, and the hierarchy's latest state. A run with no checkpoint has made none."""
    if not (file := inside(folder, CHECKPOINT)).exists():
        return Progress(), None
    with restoring():
        if "format" not in (tree := read_tree(file)):
            tree = migrate.checkpoint(tree, hierarchy.get_state(), max(components, 1))
        return Progress(**tree["progress"]), tree["hierarchy"]
