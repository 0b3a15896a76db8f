"""A trainer improves modules or a gate. A run is a list of stages, each with a trainer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from hmodrl import settings
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.vector.task import Task

if TYPE_CHECKING:
    from hmodrl.data.dataset import Dataset


@dataclass(frozen=True)
class Job:
    """What one stage hands its trainer."""

    hierarchy: Hierarchy
    layer: Layer
    members: list[Member]  # those to train: the stage's modules that are not frozen
    task: Task
    own_task: bool  # the layer's outputs are this task's actions
    settings: settings.Trainer
    steps: int  # the budget of environment steps, with those that it has taken before
    seed: tuple[int, ...]
    device: str
    folder: Path  # the run's, for anything more that the trainer writes
    start: int = 0  # the steps that it had taken when this budget was set, by an earlier call of `learn`
    preference: list[float] | dict[str, float] | None = None  # the run's, as the user gave them
    at_least: dict[str, float] | None = None
    data: "Callable[[], Dataset] | None" = None  # gives the experience to learn from, or to start from

    @property
    def envs(self) -> int:
        """How many environments to train in."""
        return self.task.copies or min(self.settings.num_envs, self.steps)


class Trainer(Protocol):
    """A trainer's class is made with `job` and the stage's `args`. What has a default here is optional."""

    steps: int
    updates: int
    done: Any  # true once it has finished: an attribute or a property

    needs_members: bool = True
    """False if it runs even when every module of its layer is frozen."""

    keeps_best: bool = True
    """False if the run must not go back to the best parameters by evaluation."""

    reads_settings: bool = True
    """False if it has no use for `job.settings`, so that a `trainer` key typed for it alone is refused."""

    chooses: bool = False
    """True if `finish` gives `chosen`. TensorBoard is then told the run's settings at its end."""

    from_data: str | None = None
    """The kind of trainer that does its work from `job.data`. That one's `steps`, and its job's, count updates."""

    @staticmethod
    def check_stage(layer: Layer, task: Task, args: dict[str, Any]) -> None:
        """Raises UserError, before any stage has started, if the stage does not suit the layer or the task."""
        return

    @staticmethod
    def check(job: Job) -> None:
        """The same for what needs the whole job, such as the room for a replay buffer."""
        return

    def publish(self) -> None:
        """Brings the hierarchy's parameters up to date before they are read."""
        return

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
