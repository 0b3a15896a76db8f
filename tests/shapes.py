"""Updates of every kind, each as an environment and its settings."""

import toys
from gymnasium import spaces

TWO = {"main": {"modules": {"a": {}, "b": {"gamma": 0.5}}}}
IMAGE = {"env": {"args": {"space": "image"}}}


class Dials(toys.Bit):
    action_space = spaces.MultiDiscrete([9, 8, 2])

    def step(self, action):
        return super().step(action[2])


SHAPES = {
    "numbers": ("CartPole-v1", {}),
    "prioritised": ("CartPole-v1", {"trainer": {"prioritized": 0.5}}),
    "lambda": ("CartPole-v1", {"network": {"layer_norm": True}, "trainer": {"trace_decay": 0.7}}),
    "fourier": ("MountainCar-v0", {"network": {"fourier": 4}}),
    "tables": ("Taxi-v4", {"layers": TWO, "network": {"history": 2, "shortcut": 1}, "trainer": {"gap": 0.5}}),
    "branches": (Dials, {}),
    "patches": (toys.Echo, IMAGE | {"layers": TWO}),
    "convolutions": (toys.Echo, IMAGE | {"layers": TWO, "network": {"conv": [[4, 3, 1], [4, 3, 1]]}}),
    "recurrent": (toys.Cue, {"layers": TWO, "network": {"recurrent": 4}, "trainer": {"unroll": 3}}),
}
