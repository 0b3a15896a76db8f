"""experiment=minigrid, and Stable-Baselines3's PPO on the same view with the same bonuses.

python benchmarks/minigrid_tasks.py UnlockPickup MultiRoom-N4-S5 KeyCorridorS3R1 [--ppo] [--steps N] [--seeds N…]
"""

import argparse
import time

import gymnasium
import numpy as np
import torch

import hmodrl
from hmodrl.envs.minigrid import RememberedView

SETTINGS = hmodrl.experiment("minigrid")
PAY = SETTINGS.layers["main"].modules["dqn"].objective.args


def make(name, limit=None):
    return RememberedView(gymnasium.make(f"MiniGrid-{name}-v0", max_episode_steps=limit))


class Paid(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        bonus = sum(amount * info[event] for event, amount in PAY["bonuses"].items())
        return obs, PAY["scale"] * reward + bonus, terminated, truncated, info


def flat(obs):
    return np.concatenate([np.eye(13)[obs["objects"]].ravel(), obs["marks"]], dtype=np.float32)


def ours(name, steps, seed):
    return hmodrl.Agent(f"MiniGrid-{name}-v0", experiment="minigrid", seed=seed).learn(steps).predict


def ppo(name, steps, seed):
    """It samples its actions when it is scored, which suits it best."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def training():
        env = Paid(make(name, SETTINGS.stages[0].env["max_steps"]))
        return gymnasium.wrappers.TransformObservation(env, flat, gymnasium.spaces.Box(0, 1, (49 * 16,)))

    keys = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.01, "gamma": 0.95}
    model = PPO("MlpPolicy", make_vec_env(training, 16, seed=seed), seed=seed, **keys).learn(steps)
    return lambda obs, state: model.predict(flat(obs))


def returns(predict, env, episodes=100):
    for episode in range(episodes):
        (obs, _), state, ended = env.reset(seed=10**6 + episode), None, []
        while not any(ended):
            action, state = predict(obs, state)
            obs, reward, *ended, _ = env.step(int(action))
        yield reward


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--ppo", action="store_true")
    parser.add_argument("--steps", type=int, default=SETTINGS.stages[0].steps)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    args = parser.parse_args()
    torch.set_num_threads(1)
    for name in args.names:
        for seed in args.seeds:
            started = time.process_time()
            predict, seconds = (ppo if args.ppo else ours)(name, args.steps, seed), time.process_time() - started
            found = np.array(list(returns(predict, make(name))))
            print(f"{name} {seed}{' PPO' * args.ppo}: {args.steps:,} steps in {seconds:.0f} CPU s, ", end="")
            print(f"{(found > 0).mean():.0%} solved, return {found.mean():.3f}", flush=True)
