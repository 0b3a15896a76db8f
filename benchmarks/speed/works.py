"""The work that every library is given, and the clock that times it from inside the environment."""

import time
from dataclasses import dataclass

import gymnasium
import numpy as np

LEARNING_RATE, GAMMA, REPLAY, WARMUP, TARGET_EVERY, EPSILON, EXPLORE_SHARE = 1e-3, 0.99, 50_000, 512, 100, 0.05, 0.3
WINDOWS = 5


@dataclass(frozen=True)
class Work:
    """Plain DQN: no double, dueling, n-step or input scaling on any side."""

    env: str = "CartPole-v1"
    width: int = 64
    batch: int = 64
    envs: int = 1
    period: int = 1  # environment steps between rounds of updates
    updates: int = 1  # in a round
    modules: int = 1
    threads: int = 1  # of PyTorch
    steps: int = 6144
    device: str = "cpu"

    @property
    def cnn(self):
        """16 filters of 3 × 3, and one hidden layer."""
        return self.env.startswith("MinAtar")

    @property
    def is_halved(self):
        """Whether hmodrl has products in bfloat16 here."""
        import torch

        from hmodrl.dqn.device import has_bfloat16

        return (self.cnn or self.width >= 256) and has_bfloat16(torch.device(self.device))


WORKS = {
    "every_step": Work(),
    "every_4": Work(period=4, steps=16384),
    "16_envs": Work(envs=16, period=16, updates=4, steps=20480),
    "bunched": Work(period=256, updates=128, steps=10752),
    "5_modules": Work(modules=5),
    "20_modules": Work(modules=20),
    "256x256": Work(width=256, batch=128, period=256, updates=128, threads=2, steps=6912),
    "minatar": Work("MinAtar/Breakout-v1", 128, 32, period=64, updates=16, steps=16384),
    "invaders_96": Work("MinAtar/SpaceInvaders-v1", 96, 48, envs=4, period=32, updates=8, threads=2, steps=12288),
    "acrobot_48": Work("Acrobot-v1", 48, 32),
    "lunar_80": Work("LunarLander-v3", 80, 40),
    "mountain_72": Work("MountainCar-v0", 72, 56),
    "acrobot_96": Work("Acrobot-v1", 96, 48, envs=2, period=2, steps=12288),
    "lunar_128": Work("LunarLander-v3", 128, 96, envs=4, period=4, steps=16384),
}


class Clock(gymnasium.Wrapper):
    """Notes the time of every step of the process's environments, and the return of every episode."""

    times, returns = [], []

    def __init__(self, env):
        super().__init__(env)
        self.total = 0.0

    def step(self, action):
        result = self.env.step(action)
        self.times.append(time.time())
        self.total += result[1]
        if result[2] or result[3]:
            self.returns.append((len(self.times), self.total))
            self.total = 0.0
        return result


def make(env_id):
    if env_id.startswith("MinAtar") and env_id not in gymnasium.registry:
        from minatar.gym import register_envs

        register_envs()
    return Clock(gymnasium.make(env_id, disable_env_checker=True))


def reading(work, started):
    """Start-up ends 512 steps after the first update, when every compiler has had its turn."""
    warm = WARMUP + 512
    window = (work.steps - warm - 256) // WINDOWS // 256 * 256
    marks = np.array(Clock.times)[warm + 8 + window * np.arange(WINDOWS + 1)]
    returns = [total for step, total in Clock.returns if step <= work.steps]
    last = [total for step, total in Clock.returns if work.steps * 0.7 < step <= work.steps]
    first = [total for step, total in Clock.returns if step <= warm] or returns[:1]
    rates = (window / np.diff(marks)).tolist()
    return {"startup": marks[0] - started, "rates": rates, "first": np.mean(first), "last": np.mean(last)}
