"""A trainer improves modules or a gate. A run is a list of stages, each with a trainer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from hmodrl import settings
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.vector.make import Task


@dataclass(frozen=True)
class Job:
    """What one stage hands its trainer."""

    hierarchy: Hierarchy
    layer: Layer
    members: list[Member]  # those to train: the stage's modules that are not frozen
    task: Task
    own_task: bool  # the layer's outputs are this task's actions
    settings: settings.Trainer
    steps: int  # the budget of environment steps
    seed: tuple[int, ...]
    device: str
    folder: Path  # the run's, for anything more that the trainer writes


class Trainer(Protocol):
    """A trainer's class is made with `job` and the stage's `args`. It may also have:

    - `needs_members = False`, if it runs even when every module of its layer is frozen.
    - `keeps_best = False`, if the run must not go back to the best weights by evaluation.
    - a static `check_stage(layer, task, args)`, which raises UserError before any stage has started.
    - `publish()`, which brings the hierarchy's weights up to date before they are read.
    """

    steps: int
    updates: int

    @property
    def done(self) -> bool: ...

    def step(self) -> None:
        """Do a little more. The run logs, evaluates and saves only between calls."""

    def metrics(self) -> dict[str, float]:
        """TensorBoard scalars. Reading them must not change what is learned."""

    def get_state(self) -> dict[str, Any]:
        """Arrays and JSON values, from which training goes on exactly. The hierarchy is saved apart."""

    def set_state(self, state: dict[str, Any]) -> None: ...

    def finish(self) -> dict[str, Any]:
        """Called once it is done. Gives further entries for summary.json.

        `chosen` holds dotted config keys that the trainer has changed in the hierarchy. The saved run takes them up.
        """

    def close(self) -> None: ...
