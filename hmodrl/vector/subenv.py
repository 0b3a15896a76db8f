"""One environment in a batch. It restarts by itself, and can find its way back to a saved moment."""

from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from hmodrl.errors import UserError, choices
from hmodrl.spaces import MASK
from hmodrl.vector.generators import Generators
from hmodrl.vector.make import make_env
from hmodrl.vector.task import Task, read_mask

LAST_FRAME = "$last frame"  # in the `info` that ends an episode which was being drawn
SLOW_TO_SEED = ("ale_py",)  # a seed makes the Atari emulator load its game again


class SubEnv:
    """Each episode has a seed of its own. That seed and the actions since are the environment's whole state.

    It has its own stand-in for NumPy's global generator, so what it draws depends on no other, and on no process.
    """

    def __init__(self, task: Task, seed: int, cap: int | None, render: bool) -> None:
        self.task, self.spaces, self.seed, self.cap = task, task.spaces, seed, cap
        set_bit_generator(numpy := np.random.MT19937(seed))
        self.env = task.shared.env if task.shared else make_env(task.config, "rgb_array" if render else None)
        self.actions: list[Any] = []
        self._numpy, self._seeds, self._drawn = numpy, True, False
        self._parts = [None if name == MASK else part for name, part in task.spaces.parts.items()]
        self._unmasked = MASK not in task.spaces.parts

    def reset(self, afresh: bool = False) -> list[Any]:
        """`afresh` gives up an episode under way."""
        self.seed += afresh and bool(self.actions)
        self.actions = []
        set_bit_generator(self._numpy)
        np.random.seed(self.seed)
        self.parts = self._read(*self.env.reset(seed=self.seed if self._seeds else None))
        self._seeds = not type(self.env.unwrapped).__module__.startswith(SLOW_TO_SEED)
        return self.parts

    def step(self, action: Any) -> tuple:
        """The next observation's parts, the reward, terminated, the info, and the next episode's first parts.

        With None for the action, it waits.
        """
        if action is None:
            return self.parts, np.zeros(self.spaces.rewards or ()), False, {}, None
        set_bit_generator(self._numpy)
        obs, reward, terminated, truncated, info = self.env.step(np.array(action) if type(action) is list else action)
        self.actions.append(action)
        self.parts = parts = self._read(obs, info)
        if isinstance(reward, dict):
            reward = self._by_name(reward)
        if not (terminated or truncated):
            if len(self.actions) != self.cap:
                return parts, reward, False, info, None
            info = info | {"capped": True}
        # The reset may write over the very arrays that the step returned.
        parts, reward, info = [np.array(part) for part in parts], np.array(reward), dict(info)
        if self._drawn:
            with suppress(Exception):  # some environments cannot draw an ending
                info[LAST_FRAME], self._drawn = np.array(self.render()), False
        return parts, reward, bool(terminated), info, self.reset(afresh=True)

    def _read(self, obs: Any, info: dict[str, Any]) -> list[Any]:
        if self._unmasked and MASK in info:
            raise UserError(
                f"`info` has an {MASK} now, and had none at the first reset or step. Give one at reset too."
            )
        return [self._mask(obs, info) if part is None else part.read(obs) for part in self._parts]

    def _mask(self, obs: Any, info: dict[str, Any]) -> np.ndarray:
        """Where the environment gives none, every action is allowed."""
        mask = read_mask(self.env, self.spaces, obs, info)
        return np.ones(self.spaces.actions, bool) if mask is None else self.spaces.masks([mask])[0]

    def _by_name(self, reward: dict[str, float]) -> list[float]:
        """A component that is left out is 0."""
        names = self.spaces.reward_names
        for name in reward.keys() - names:
            raise UserError(
                f"The reward has a new component, {name!r}. {choices(name, names)} List all in env.reward_names."
            )
        return [reward.get(name, 0.0) for name in names]

    def render(self) -> Any:
        self._drawn = self.env.render_mode == "rgb_array"
        return self.env.render() if self._drawn else None

    def get_state(self) -> dict[str, Any]:
        return {"seed": self.seed, "actions": np.array(self.actions, np.int64) - self.spaces.first_action}

    def set_state(self, state: dict[str, Any]) -> list[Any]:
        """One that is shared may have been used since, and starts a new episode."""
        actions = (state["actions"] + self.spaces.first_action).tolist()
        if (self.seed, self.actions) == (state["seed"], actions):
            return self.parts
        self.seed, self.actions = state["seed"], actions
        parts = self.reset(afresh=self.task.shared is not None)
        for action in () if self.task.shared else actions:
            parts, *_, restart = self.step(action)
            parts = restart or parts
        return parts

    def close(self) -> None:
        if not self.task.shared:
            self.env.close()


class IsolatedSubEnv(SubEnv):
    """It also has Python's and PyTorch's global generators to itself, which costs some 30 µs a step."""

    def __init__(self, task: Task, seed: int, cap: int | None, render: bool) -> None:
        self._generators, self._stepping = Generators(), False
        with self._generators:
            Generators.seed(seed)
            super().__init__(task, seed, cap, render)

    def reset(self, afresh: bool = False) -> list[Any]:
        with nullcontext() if self._stepping else self._generators:
            Generators.seed(self.seed + (afresh and bool(self.actions)))
            return super().reset(afresh)

    def step(self, action: Any) -> tuple:
        self._stepping = True
        with self._generators:
            result = super().step(action)
        self._stepping = False
        return result


class SubEnvs:
    """Sub-environments in this process."""

    def __init__(self, task: Task, seeds: list[int], cap: int | None, render: bool) -> None:
        self._kind, outer = IsolatedSubEnv if task.draws else SubEnv, get_bit_generator()
        try:
            self.each = [self._kind(task, seed, cap, render) for seed in seeds]
        finally:
            set_bit_generator(outer)

    def call(self, method: str, arguments: list[Any] | None = None) -> list[Any]:
        """Call a method of each, with its own argument if there are any."""
        function, outer = getattr(self._kind, method), get_bit_generator()
        try:
            return list(map(function, self.each) if arguments is None else map(function, self.each, arguments))
        finally:
            set_bit_generator(outer)

    def close(self) -> None:
        self.call("close")
