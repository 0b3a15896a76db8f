"""The Python API on things of a user's own: an encoder beside Stable-Baselines3, dials, and mobile-env.

python benchmarks/objects.py encoder|dials|mobile [--seeds N…]
"""

import argparse
import time

import gymnasium
import numpy as np
import torch
from torch import nn

import hmodrl

STEPS = 40_000


def encoder(seed):
    """Both make an update of 128 rows every second step. The clock starts after the first 2,000 steps."""
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_vec_env

    torch.manual_seed(seed)
    net, marks = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()), []

    def rate():
        (first, since), (last, until) = next(mark for mark in marks if mark[0] >= 2000), marks[-1]
        marks.clear()
        return (last - first) / (until - since)

    agent = hmodrl.Agent("CartPole-v1", hmodrl.Layer({"dqn": hmodrl.DQN(encoder=net)}), seed=seed)
    agent.learn(STEPS, callback=lambda progress: marks.append((progress.steps, time.process_time())))
    ours, envs = rate(), make_vec_env("CartPole-v1", 8)
    peer = DQN(
        "MlpPolicy",
        envs,
        1e-3,
        batch_size=128,
        train_freq=1,
        gradient_steps=4,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
    )
    peer.learn(8000, lambda *_: marks.append((peer.num_timesteps, time.process_time())) or True)
    return f"return {agent.evaluate()['return_mean']:.0f}, {ours:,.0f} steps a second, {ours / rate():.1f} × SB3's"


class Dials(gymnasium.Env):
    """Shows five settings, and pays a fifth for each dial that is turned to its own."""

    observation_space = action_space = gymnasium.spaces.MultiDiscrete([5] * 5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(5, size=5)
        return self.shown, {}

    def step(self, action):
        return self.shown, float(np.mean(action == self.shown)), True, False, {}


def dials(seed):
    return f"return {hmodrl.Agent(Dials, seed=seed).learn(10_000).evaluate(1000)['return_mean']:.3f} of 1"


def mobile(seed):
    import mobile_env  # noqa: F401

    env, name = gymnasium.make("mobile-small-central-v0"), "mobile-small-central-v0"
    agent = hmodrl.Agent(name, seed=seed, gamma=0.8, eval={"checks": 0}).learn(10_000)
    env.action_space.seed(seed)
    random = [env.reset(seed=k) and sum(env.step(env.action_space.sample())[1] for _ in range(100)) for k in range(20)]
    return f"return {agent.evaluate(20)['return_mean']:.1f}, random actions {np.mean(random):.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["encoder", "dials", "mobile"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    args = parser.parse_args()
    torch.set_num_threads(1)
    for name in args.names:
        for seed in args.seeds:
            print(name, seed, globals()[name](seed), flush=True)
