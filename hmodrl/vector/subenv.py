"""One environment in a batch. It restarts by itself, and can find its way back to a saved moment."""

from array import array
from typing import Any

import numpy as np

from hmodrl.spaces import MASK
from hmodrl.vector.make import Task, action_mask, make_env


class Lane:
    """Each episode has a seed of its own. That seed and the actions since are the environment's whole state."""

    def __init__(self, task: Task, seed: int, cap: int | None, render: bool) -> None:
        self.env = make_env(task.config, "rgb_array" if render else None)
        self.seed, self.cap, self.first_action = seed, cap, task.spaces.first_action
        self.parts = [None if name == MASK and not part.path else part for name, part in task.spaces.parts.items()]
        self.actions = array("i")

    def reset(self) -> list[Any]:
        del self.actions[:]
        return self._read(*self.env.reset(seed=self.seed))

    def step(self, action: int) -> tuple:
        """The next observation's parts, the reward, terminated, the info, and the next episode's first parts."""
        obs, reward, terminated, truncated, info = self.env.step(action + self.first_action)
        self.actions.append(action)
        parts = self._read(obs, info)
        if not (terminated or truncated):
            if len(self.actions) != self.cap:
                return parts, reward, False, info, None
            info = info | {"capped": True}
        # The reset may write over the very arrays that the step returned.
        parts, reward, info = [np.array(part) for part in parts], np.array(reward), dict(info)
        self.seed += 1
        return parts, reward, bool(terminated), info, self.reset()

    def _read(self, obs: Any, info: dict[str, Any]) -> list[Any]:
        return [action_mask(self.env, info) if part is None else part.read(obs) for part in self.parts]

    def render(self) -> Any:
        return self.env.render() if self.env.render_mode == "rgb_array" else None

    def get_state(self) -> dict[str, Any]:
        return {"seed": self.seed, "actions": np.array(self.actions)}

    def set_state(self, state: dict[str, Any]) -> list[Any]:
        self.seed = state["seed"]
        parts = self.reset()
        for action in state["actions"].tolist():
            parts, *_, restart = self.step(action)
            parts = restart or parts
        return parts

    def close(self) -> None:
        self.env.close()


class Lanes:
    """Lanes in this process."""

    def __init__(self, task: Task, seeds: list[int], cap: int | None, render: bool) -> None:
        self.lanes = [Lane(task, seed, cap, render) for seed in seeds]

    def call(self, method: str, arguments: list[Any] | None = None) -> list[Any]:
        """Call a method of each lane, with its own argument if there are any."""
        function = getattr(Lane, method)
        return list(map(function, self.lanes) if arguments is None else map(function, self.lanes, arguments))

    def close(self) -> None:
        self.call("close")
