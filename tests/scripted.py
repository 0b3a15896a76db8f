"""A run of scripted modules, whose every accumulator can be worked out by hand."""

import gymnasium
import numpy as np
from toys import Rivals, config, constant

import hmodrl

MARKUP = "<b>x</b>"


class Lamp(Rivals):
    """Draws a grey that is ten times the step, unless it is `broken`."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None, broken=False):
        self.render_mode, self.broken = render_mode, broken

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.time += 1
        return super().step(action)

    def render(self):
        if self.broken:
            raise RuntimeError("no graphics card")
        return np.full((8, 8, 3), 10 * self.time, np.uint8)


def module(values, **keys):
    return {"kind": constant, "args": {"values": values}} | keys


def scripted(folder, patient="patient", env=None, **changes):
    """Every module is sure of its action, so p is 1, and with λ 0.5 an accumulator goes 0.5, 0.75, 0.875.

    `eager` wants action 0 and acts by priority. `patient` wants action 1, passes its threshold of 0.8 at every
    third step, and is then reset. `shut` is closed. Six steps so earn (4, 2).
    """
    modules = {
        "eager": module([9, 0], threshold=1.0, priority=1),
        patient: module([0, 7], threshold=0.8),
        "shut": module([5, 0], threshold="closed", priority=-1),
    }
    layer = {"modules": modules, "connection": {"kind": "abam", "decay": 0.5, "reset": "fire"}}
    settings = {"env": {"max_steps": 6} | (env or {}), "eval": {"episodes": 3}, "layers": {"main": layer}}
    return hmodrl.train(config(Lamp, **settings | changes), folder, progress_bar=False).folder


class Menu(gymnasium.Env):
    """One step, in which each action pays its own row of `DISHES`, with some noise."""

    DISHES = np.array([[9, 0, 1, 0, 2, 1], [0, 9, 1, 3, 0, 1], [6, 6, 0, 1, 1, 0], [2, 1, 9, 5, 5, 5]], float)
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(4)

    def __init__(self, objectives):
        self.reward_names = [MARKUP, "it's $2$", "c", "d", "e", "f"][:objectives]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        size = len(self.reward_names)
        return 0, self.DISHES[action, :size] + self.np_random.normal(0, 0.3, size), True, False, {}


def menu(folder, objectives):
    """A front whose policies are the dishes."""
    modules = {f"dish{index}": module(row) for index, row in enumerate(np.eye(4).tolist())}
    stages = [{"layer": "main", "kind": "front", "steps": 300, "args": {"scoring_episodes": 20}}]
    keys = {"env": {"args": {"objectives": objectives}}, "eval": {"episodes": 9}, "stages": stages}
    return hmodrl.train(config(Menu, layers={"main": {"modules": modules}}, **keys), folder, progress_bar=False).folder
