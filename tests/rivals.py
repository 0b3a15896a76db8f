"""Tiny tasks with rival objectives and known answers, and fixed modules for them."""

import gymnasium
import numpy as np

from hmodrl.abam.arbiters import Bids


def bids(values, thresholds=None, weights=None, spreads=None, mask=None, reached=None):
    """The bids of one environment. `values` is `[modules, actions]`."""
    values = np.float32([values])
    n = values.shape[1]
    columns = (np.float32([1] * n if given is None else given)[:, None] for given in (weights, spreads))
    thresholds = np.float32([[0] * n if thresholds is None else thresholds])
    return Bids(values, *columns, thresholds, mask and np.array([mask]), np.array([bool(reached)]))


def play(arbiter, steps, starts=(0,)):
    """The verdict of each of `steps`, for one environment whose episodes begin at the steps `starts`."""
    state, verdicts = None, []
    for index, step in enumerate(steps):
        verdict, state = arbiter(step, state, np.array([index in starts]))
        verdicts.append(type(verdict)(*(None if field is None else field[0].tolist() for field in verdict)))
    return verdicts


class Weather(gymnasium.Env):
    """It is fine (0) or wet (1) at random. Going out (0) pays (1, 0) or (−1, 0), and staying in (1) pays (0, 0.5)."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wet = int(self.np_random.random() < 0.5)
        return self.wet, {}

    def step(self, action):
        reward = np.array([0, 0.5] if action else [1 - 2 * self.wet, 0])
        self.wet = int(self.np_random.random() < 0.5)
        return self.wet, reward, False, False, {}


class Shaft(gymnasium.Env):
    """Dig on (0) or stop (1) and take the treasure of this depth. Each step costs (0, 1). The front is concave."""

    TREASURE = (1, 2, 3, 9, 9.5)
    observation_space, action_space = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.depth = 0
        return 0, {}

    def step(self, action):
        if action == 1 or self.depth == 4:
            return self.depth, np.array([self.TREASURE[self.depth], -1]), True, False, {}
        self.depth += 1
        return self.depth, np.array([0, -1]), False, False, {}


class Routes(gymnasium.Env):
    """One choice of four routes. The second is a compromise that no one objective would take."""

    PAYS = ((-1, -10, 0), (-3, -3, 0), (-10, -1, 0), (-4, -4, 5))
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

    def __init__(self, objectives=2, unit=1.0, noise=0.0):
        self.reward_names, self.unit, self.noise = ["time", "toll", "view"][:objectives], unit, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        reward = np.multiply(self.PAYS[action], [1, self.unit, 1]) + self.np_random.normal(0, self.noise, 3)
        return 0, reward[: len(self.reward_names)], True, False, {}


def always(obs, state, first, action):
    return np.tile(np.eye(2)[action], (len(first), 1)), None


def config(env, stage=None, **layer):
    """The modules `a` and `b`, which always want the actions 0 and 1, for the reward's components 0 and 1."""
    modules = {
        name: {"kind": always, "args": {"action": i}, "objective": {"kind": "reward", "component": i}, "frozen": True}
        for i, name in enumerate("ab")
    }
    return {
        "env": {"factory": env, "max_steps": 10},
        "gamma": 0.5,
        "log_points": 0,
        "network": {"hidden": [16]},
        "eval": {"episodes": 50, "checks": 0},
        "trainer": {"compile": False, "num_envs": 16, "replay_ratio": 0.1, "batch_size": 128, "learning_rate": 0.01}
        | {"target_every": 10, "n_step": 1, "reward_size": 1, "epsilon": 0.5, "max_repeat": 1},
        "layers": {"main": {"modules": modules} | layer},
        "stages": [{"layer": "main"} | stage] if stage else [],
    }
