"""What the RGoal trainers share: one module, one environment, and its place in the run."""

from collections import deque
from typing import Any

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.trainer import Job, Trainer
from hmodrl.spaces import MASK
from hmodrl.vector.batch import Envs


def only_member(job: Job, kind: str) -> Member:
    members = [member for member in job.members if member.settings.kind == kind]
    if len(members) != 1:
        raise UserError(f"this stage trains one module of kind {kind}, and {job.layer.name} has {len(members)}.")
    if not members[0].spaces.fits(job.layer.spaces.model_copy(update={"parts": job.task.spaces.parts})):
        raise UserError(f"this stage's environment does not fit {members[0].name}: it needs {members[0].spaces}.")
    return members[0]


def planner_above(job: Job, kind: type) -> Member:
    """The module of this class in the layer above the job's."""
    above = job.hierarchy.above(job.layer)
    if len(found := [member for member in above.members if isinstance(member.module, kind)] if above else []) != 1:
        name = kind.__name__.removesuffix("Module").lower()
        raise UserError(f"this stage needs one module of kind {name} in the layer above {job.layer.name}.")
    return found[0]


def planner_tag(job: Job, member: Member) -> str:
    """Where that module's curves are logged."""
    above: Any = job.hierarchy.above(job.layer)
    return f"modules/{above.name}/{member.name}"


class Driver(Trainer):
    """Steps one environment through the rollout, for a trainer that picks the actions or the subgoals itself."""

    keeps_best = False  # a table only gains from more experience
    reads_settings = False

    def __init__(self, job: Job, member: Member, layers: list[Layer] | None = None) -> None:
        """With `layers`, they act. Without, `advance` is given each action."""
        if layers is None and job.layer.spaces.outputs:
            raise UserError(f"{member.name} acts on the environment, so it belongs in the lowest layer.")
        if job.task.spaces.branches and layers is None:
            raise UserError(f"{member.name} is a table, and cannot take an action with this many combinations.")
        self.job, self.tag = job, f"modules/{job.layer.name}/{member.name}"
        self.rng = np.random.default_rng(job.seed)
        self.steps = self.updates = self._action = 0
        self._returns: deque[float] = deque(maxlen=20)
        self.envs = Envs(job.task, 1, job.seed)
        explore = None if layers else {job.layer.name: lambda *_: np.array([self._action])}
        self.rollout = Rollout(Hierarchy(layers or [job.layer]), self.envs, explore)

    @property
    def done(self) -> bool:
        return self.steps >= self.job.steps

    def advance(self, action: int = 0) -> Step:
        self._action, self.steps = action, self.steps + 1
        step = next(self.rollout)
        self._returns.extend(float(episode.returns.sum()) for episode in step.episodes)
        return step

    def forbidden(self) -> np.ndarray:
        """The actions that the environment masks now."""
        mask = self.envs.obs.get(MASK)
        return np.flatnonzero(~mask[0]) if mask is not None and mask.any() else np.zeros(0, int)

    def metrics(self) -> dict[str, float]:
        return {f"train/{self.job.layer.name}/return": float(np.mean(self._returns))} if self._returns else {}

    def get_state(self) -> dict[str, Any]:
        return {
            "counts": [self.steps, self.updates],
            "returns": list(self._returns),
            "rng": self.rng.bit_generator.state,
            "rollout": self.rollout.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        (self.steps, self.updates), self.rng.bit_generator.state = state["counts"], state["rng"]
        self._returns.extend(state["returns"])
        self.rollout.set_state(state["rollout"])

    def close(self) -> None:
        self.envs.close()
