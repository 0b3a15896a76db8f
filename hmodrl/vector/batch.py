"""A batch of environments, stepped together."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from hmodrl.errors import UserError
from hmodrl.objectives import Transition
from hmodrl.vector.checks import checked, checked_rewards
from hmodrl.vector.native import Native
from hmodrl.vector.subenv import SubEnvs
from hmodrl.vector.task import Task
from hmodrl.vector.workers import Workers, worker_count


class Copies:
    """Environments that we make and reset ourselves. It has the methods of `Native`, which says what they give."""

    def __init__(self, task: Task, seeds: list[int], cap: int | None, render: bool) -> None:
        workers = worker_count(task, len(seeds))
        self.envs = Workers(workers, task, seeds, cap, render) if workers else SubEnvs(task, seeds, cap, render)
        self._nobody, self._components = np.zeros(len(seeds), bool), max(task.spaces.rewards, 1)
        self._parts = list(enumerate(task.spaces.parts.items()))

    def reset(self) -> dict[str, np.ndarray]:
        return self._gather(self.envs.call("reset", [True] * len(self._nobody)))

    def step(self, actions: np.ndarray, retired: np.ndarray | None) -> tuple:
        given = actions.tolist()
        if retired is not None:
            given = [None if waits else action for action, waits in zip(given, retired.tolist(), strict=True)]
        # Any keyword, such as `strict`, doubles the time of this zip.
        parts, rewards, terminated, infos, restarts = zip(*self.envs.call("step", given))  # noqa: B905
        next_obs, reward, nobody = self._gather(parts), checked_rewards(rewards, self._components), self._nobody
        if not any(restarts):
            return next_obs, reward, nobody, nobody, infos, retired, next_obs, nobody
        ended = np.array([restart is not None for restart in restarts])
        obs = self._gather([new or old for new, old in zip(restarts, parts, strict=True)])
        return next_obs, reward, np.array(terminated), ended, infos, retired, obs, ended

    def _gather(self, each: Sequence[list[Any]]) -> dict[str, np.ndarray]:
        return {name: checked(name, part, [one[i] for one in each]) for i, (name, part) in self._parts}

    def render(self) -> list[Any]:
        return self.envs.call("render")

    def get_state(self) -> Any:
        return self.envs.call("get_state")

    def set_state(self, state: Any) -> dict[str, np.ndarray]:
        return self._gather(self.envs.call("set_state", state))

    def close(self) -> None:
        self.envs.close()


class Envs:
    """`obs` is what to act on next, and `first` marks the episodes that start with it.

    `ended` lists the environments whose episode the last step ended. `cut` is true if all episodes have since been
    given up, because something else needed the only environment.
    """

    def __init__(
        self, task: Task, count: int, seed: Sequence[int], cap: int | None = None, render: bool = False,
        skip: tuple[int, int] = (0, 0),
    ) -> None:  # fmt: skip
        """`skip` leaves out so many episodes of each environment, and so many environments, of a larger batch."""
        if task.copies not in (None, count):
            raise UserError(f"This needs {count} environments at once, and the one given has {task.copies}.")
        self.task, self.spaces, self.count, self._seed = task, task.spaces, count, (*seed, count)
        self.retired: np.ndarray | None = None
        self.ended: list[int] = []
        self.cut, self.first = False, np.ones(count, bool)
        if task.parked and self._seed in task.parked:
            self.source, self.obs = task.parked.pop(self._seed)
            return
        seeds = (np.random.SeedSequence(seed).generate_state(skip[1] + count)[skip[1] :] // 2 + skip[0]).tolist()
        is_vector = task.shared and isinstance(task.shared.env, VectorEnv)
        self.source = Native(task, seeds[0], cap) if is_vector else Copies(task, seeds, cap, render)
        if task.shared:
            task.shared.users.append(self)
        try:
            self.obs = self.source.reset()
        except BaseException:
            self.__exit__()
            raise

    def __len__(self) -> int:
        return self.count

    def step(self, action: np.ndarray) -> Transition:
        obs, first, spaces = self.obs, self.first, self.spaces
        given = spaces.to_env(action) if spaces.first_action or spaces.dimensions else action
        next_obs, reward, terminated, ended, infos, idle, self.obs, self.first = self.source.step(given, self.retired)
        self.ended, self.cut = [] if self.obs is next_obs else ended.nonzero()[0].tolist(), False
        step = Transition(obs, spaces.by_dimension(action), next_obs, reward, terminated, ended, infos, first, idle)
        if self.task.keeper:
            self.task.keeper(self, step)
        return step

    def retire(self, env: int) -> None:
        """That environment is idle from now on."""
        self.retired = (np.arange(self.count) == env) | (False if self.retired is None else self.retired)

    def restart(self) -> None:
        self.obs, self.first, self.cut = self.source.reset(), np.ones(self.count, bool), True

    def render(self) -> list[Any]:
        """An RGB picture of each environment, or None for one that draws none."""
        return self.source.render()

    def get_state(self) -> dict[str, Any]:
        return {"lanes": self.source.get_state(), "obs": self.obs, "first": self.first}

    def set_state(self, state: dict[str, Any]) -> None:
        self.obs = self.source.set_state(state["lanes"])
        if self.task.shared:
            self.cut = True
        elif all(np.array_equal(self.obs[name].astype(part.dtype), part) for name, part in state["obs"].items()):
            self.first = state["first"]
        else:
            logging.getLogger(__name__).warning(
                "The environment does not repeat itself from its seed, so its episodes start afresh."
            )
            self.restart()

    def close(self) -> None:
        """If the task keeps its environments, the next batch with this seed goes on in these."""
        if self.task.parked is None or self.task.shared:
            self.__exit__()
        else:
            self.task.parked[self._seed] = self.source, self.obs

    def __enter__(self) -> "Envs":
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()
        if (shared := self.task.shared) and self in shared.users:
            shared.users.remove(self)
            for user in shared.users[-1:]:
                user.restart()
