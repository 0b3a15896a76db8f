"""Tiny environments whose right values are known, and shorthands to train on them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

import hmodrl
from hmodrl.schema import merged

SMALL_MAZE = ["#######", "#1...2#", "#.#C#.#", "#3....#", "#######"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}


class OneState(gymnasium.Env):
    """Reward 1 at every step, for ever."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


class Counter(gymnasium.Env):
    """Shows [seed, step] in one reused array, pays the step's number, and terminates at random."""

    observation_space = spaces.Box(0, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=None):
        self.obs, self.length = np.zeros(2, np.float32), length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:] = seed % 100_000, 0
        return self.obs, {}

    def step(self, action):
        self.obs[1] += 1
        ends = self.obs[1] == self.length if self.length else self.np_random.random() < 0.25
        return self.obs, float(self.obs[1]), bool(ends), False, {}


SPACES = {
    "shifted": (spaces.Discrete(3, start=-1), lambda n: n - 1),
    "many": (spaces.Discrete(300, start=5), lambda n: 5 + 100 * n),
    "tuple": (spaces.Tuple((spaces.Discrete(3), spaces.Box(0, 1))), lambda n: (n, np.float32([0.5]))),
    "dict": (
        spaces.Dict(text=spaces.Text(5), inner=spaces.Dict(n=spaces.Discrete(3))),
        lambda n: {"text": "hello", "inner": {"n": n}},
    ),
    "multi_discrete": (spaces.MultiDiscrete([2, 3], start=[4, -1]), lambda n: np.array([4, n - 1])),
    "multi_binary": (spaces.MultiBinary(3), lambda n: np.int8(np.arange(3) == n)),
    "integers": (spaces.Box(0, 1000, (1,), np.int32), lambda n: np.int32([400 * n])),
    "tiny_numbers": (spaces.Box(-np.inf, np.inf, (1,)), lambda n: np.float32([7 + n / 1000])),
    "image": (spaces.Box(0, 255, (6, 6, 3), np.uint8), lambda n: np.full((6, 6, 3), 255 * (np.arange(3) == n), "u1")),
    "channels_first": (
        spaces.Box(0, 255, (3, 6, 6), np.uint8),
        lambda n: np.full((6, 6, 3), 255 * (np.arange(3) == n), "u1").T,
    ),
}


class Echo(gymnasium.Env):
    """Shows 0, 1 or 2 in some space, and pays 1 for the action −1, 0 or 1 that matches."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, space):
        self.observation_space, self.show = SPACES[space]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number = int(self.np_random.integers(3))
        return self.show(self.number), {}

    def step(self, action):
        assert action in (-1, 0, 1)
        return self.show(self.number), float(action + 1 == self.number), True, False, {"won": False}


class Cue(gymnasium.Env):
    """Shows a cue, then two blanks, and then pays 1 for the action that the cue named."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.time += 1
        return min(1 + self.time, 3), float(self.time == 3 and action == self.cue), self.time == 3, False, {}


class Masked(gymnasium.Env):
    """Two steps. Action 1 pays 10 at the first and is forbidden at the second, where action 0 pays −1."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.second = False
        return 0, {"action_mask": np.int8([1, 1])}

    def step(self, action):
        assert not (self.second and action == 1), "a masked action was taken"
        reward, ends, self.second = -1.0 if self.second else 10.0 * action, self.second, True
        return 1, reward, ends, False, {"action_mask": np.int8([1, 0])}


class Rivals(OneState):
    """Action i pays 1 in component i, for ever."""

    def step(self, action):
        return 0, [float(action == 0), float(action == 1)], False, False, {}


class Faulty(gymnasium.Env):
    """Goes wrong at its `at`-th step."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, fault, at):
        self.fault, self.left = fault, at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        self.left -= 1
        fault = self.fault if self.left == 0 else None
        if fault == "raise":
            raise RuntimeError("the simulator broke")
        if fault == "exit":
            os._exit(1)
        if fault == "hang":
            time.sleep(600)
        return np.float32([np.nan if fault == "obs" else 0]), np.inf if fault == "reward" else 1.0, False, False, {}


def constant(obs, state, first, values):
    """A scripted module with the same action values everywhere."""
    return np.tile(np.float32(values), (len(first), 1)), None


def not_a_number(transition):
    return transition.reward[:, 0] * np.nan, transition.ended


def config(source, **changes):
    """A flat DQN that learns these toys in a second or two."""
    base = {
        "env": {"id": source} if isinstance(source, str) else {"factory": source},
        "steps": 1600,
        "gamma": 0.9,
        "network": {"hidden": [16]},
        "trainer": {
            "num_envs": 4,
            "replay_ratio": 0.25,
            "batch_size": 64,
            "replay_size": 2000,
            "warmup": 100,
            "learning_rate": 0.02,
            "final_learning_rate": 0,
            "target_every": 3,
            "epsilon": 0.3,
            "keep_best": False,
        },
        "eval": {"episodes": 20, "checks": 0, "max_steps": 20},
        "layers": {"main": {"modules": {"dqn": {}}}},
    }
    layers = changes.get("layers", base["layers"])
    modules = [module for layer in layers.values() for module in layer.get("modules", {}).values()]
    if modules and all("kind" in module for module in modules):  # scripted, with nothing to train
        del base["steps"]
    return merged(base, changes) | {"layers": layers}


def train(folder, source, **changes):
    return hmodrl.train(config(source, **changes), folder, progress_bar=False)


def weights(run):
    """Every saved weight of a run, as bytes."""
    return {str(file.relative_to(run)): file.read_bytes() for file in run.glob("modules/*/*/weights.safetensors")}


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def command(*arguments, **options):
    """Start `hmodrl` in a process of its own."""
    line = [sys.executable, "-m", "hmodrl", *map(str, arguments)]
    return subprocess.Popen(line, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


class Bit(gymnasium.Env):
    """Shows a bit as `show(bit, step, rng)` in `space`, and pays 1 for the action that equals it."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, show=None, length=1):
        self.observation_space, self.length = space or spaces.Discrete(2), length
        self.show = show or (lambda bit, time, rng: bit)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.draw(), {}

    def draw(self):
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit, self.time, self.np_random)

    def step(self, action):
        reward, self.time = float(action == self.bit), self.time + 1
        return self.draw(), reward, self.time == self.length, False, {}


class Scripted(gymnasium.Env):
    """Shows the step's number. `pay(step, action, rng)` gives the reward, and `tell(step)` the info."""

    action_space = spaces.Discrete(2)

    def __init__(self, pay=lambda *_: 1.0, length=1, tell=lambda _: {}):
        self.pay, self.length, self.tell, self.observation_space = pay, length, tell, spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, self.tell(0)

    def step(self, action):
        reward, self.time = self.pay(self.time, action, self.np_random), self.time + 1
        return self.time, reward, self.time == self.length, False, self.tell(self.time)


def agent(env, layers=None, **changes):
    """The flat DQN of `config`, as an object."""
    keys = {key: value for key, value in config("", **changes).items() if key not in ("env", "steps", "layers")}
    if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        del keys["trainer"]["num_envs"]
    return hmodrl.Agent(env, layers, **keys)


def parameters(agent):
    return {
        (m.name, key): x.tobytes()
        for layer in agent.hierarchy.layers
        for m in layer.members
        for key, x in m.weights.items()
    }


def undecided(obs, state, first):
    return np.zeros((len(first), 4), np.float32), None


class Counted(Bit):
    """An integer Box with too many values to be read as classes unasked."""

    def __init__(self):
        super().__init__(spaces.Box(0, 99, (1,), int), lambda bit, *_: np.array([50 + 9 * bit]), 12)


class Wall(gymnasium.Env):
    """A row of cells. Action 0 stays, and pays `stay`. Action 1 moves on with the chance `grip`. The end pays 1."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(2)

    def __init__(self, stay=0.0, grip=1.0):
        self.stay, self.grip = stay, grip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell += int(action == 1 and self.np_random.random() < self.grip)
        return self.cell, 1.0 if self.cell == 5 else self.stay * (action == 0), self.cell == 5, False, {}
