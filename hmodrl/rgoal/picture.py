"""Draws what an RGoal module or a planner does in the rooms."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from hmodrl.envs.rooms import Rooms
from hmodrl.hierarchy.layer import Member
from hmodrl.hierarchy.rollout import Rollout, Step
from hmodrl.hierarchy.trainer import Job
from hmodrl.storage import inside
from hmodrl.vector.batch import Envs

STEPS = 400  # the longest episode within these is drawn


def rooms_of(job: Job) -> Rooms | None:
    """The stage's environment, if it is the rooms as they come."""
    with job.task.open() as env:
        return env.unwrapped if isinstance(env.unwrapped, Rooms) and not job.task.config.wrappers else None


def save_plan(job: Job, member: Member, found: Sequence[int] = ()) -> None:
    """Write plan.png in the run's folder. `found` are discovered landmarks."""
    if (env := rooms_of(job)) is None:
        return
    from hmodrl.rgoal.draw import draw_plan  # matplotlib is slow to import

    module: Any = member.module
    episode = _longest_episode(job)
    path = [episode[0].transition.obs["position"][0], *(s.transition.next_obs["position"][0] for s in episode)]
    index = job.layer.names.index(member.name)
    bank = [bank.indices for bank in job.layer.banks].index([index])
    subgoals = [step.next_state[job.layer.name]["banks"][bank]["subgoal"][0] for step in episode]
    cells = np.arange(len(env.successors))
    everywhere = {
        "cell": cells,
        "position": np.array(env.grid.positions, np.float32),
        "landmark": env.underfoot,
        "goal": np.full(len(cells), episode[0].transition.obs["goal"][0]),
    }
    landmarks = env.landmarks or {f"found{cell}": cell for cell in found}
    stops = module.marks.states[subgoals]
    figure = draw_plan(env.grid, landmarks, module.value(everywhere), np.array(path), stops, env.closed)
    figure.savefig(inside(job.folder, "plan.png"), dpi=80)


def _longest_episode(job: Job) -> list[Step]:
    episodes: list[list[Step]] = [[]]
    with Envs(job.task, 1, job.seed) as envs:
        for step in islice(Rollout(job.hierarchy, envs), STEPS):
            episodes[-1].append(step)
            episodes.extend([] for _ in step.episodes)
    return max(episodes[:-1] or episodes, key=len)
