"""What lies around the training loop: time to a solved maze, `predict`, the other paths, and growth."""

import tempfile
import time
import timeit
from dataclasses import replace

import libraries
import numpy as np
from works import Clock, Work, reading

SHIPPED = "modules/cheese_maze"


def solve_hmodrl(seed):
    import hmodrl

    with tempfile.TemporaryDirectory() as folder:
        summary = hmodrl.train(hmodrl.experiment("cheese_maze", f"seed={seed}"), folder, progress_bar=False).summary
    return {"steps": summary["env_steps"], "score": summary["eval"]["return_mean"]}


def solve_sb3(seed):
    """Shown the cheese, with random starts. It is checked every 10k steps, and stops once it eats 54."""
    import gymnasium
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    import hmodrl  # noqa: F401

    def maze(count, **options):
        return make_vec_env(lambda: gymnasium.make("hmodrl/CheeseMaze-v0", show_cheese=True, **options), count)

    torch.set_num_threads(1)
    exploring = {"exploration_initial_eps": 0.5, "exploration_final_eps": 0.5, "learning_starts": 1000}
    learning = {"learning_rate": 3e-3, "batch_size": 128, "gamma": 0.95, "train_freq": 1, "target_update_interval": 320}
    model = DQN(
        "MultiInputPolicy", maze(16, random_start=True, max_episode_steps=100), seed=seed, **exploring, **learning
    )
    score = 0
    while score < 54 and model.num_timesteps < 400_000:
        model.learn(10_000, reset_num_timesteps=False, log_interval=None)
        score = evaluate_policy(model, maze(1), 1)[0]
    return {"steps": model.num_timesteps, "score": float(score)}


def microseconds(function):
    return float(np.median(timeit.repeat(function, number=500, repeat=9)) / 500 * 1e6)


def predict():
    import torch
    from stable_baselines3 import DQN

    import hmodrl

    torch.set_num_threads(1)
    loads = [f"layers.{layer}.load={SHIPPED}/{layer}" for layer in ("order", "places")]
    agents = []
    for config in (hmodrl.experiment("dqn", "steps=64", "eval.checks=0"), hmodrl.experiment("cheese_maze", *loads)):
        with tempfile.TemporaryDirectory() as folder:
            agents.append(hmodrl.load(hmodrl.train(config, folder, progress_bar=False).folder))
    (flat, layered), peer = agents, DQN("MlpPolicy", "CartPole-v1")
    on_maze = DQN("MultiInputPolicy", "hmodrl/CheeseMaze-v0")
    obs, cell = np.zeros(4, np.float32), {"cell": 3, "ate": 0}
    state = layered.predict(cell)[1]
    return {
        "CartPole, Stable-Baselines3": microseconds(lambda: peer.predict(obs, deterministic=True)),
        "CartPole, hmodrl": microseconds(lambda: flat.predict(obs)),
        "Maze, Stable-Baselines3, flat": microseconds(lambda: on_maze.predict(cell, deterministic=True)),
        "Maze, hmodrl, two layers": microseconds(lambda: layered.predict(cell, state)),
    }


def _rate(marks):
    """From (steps, time) pairs, once the first updates are past."""
    (first, since), (last, until) = next(mark for mark in marks if mark[0] >= 1000), marks[-1]
    return (last - first) / (until - since)


def atari(device):
    """Pong in 16 environments, with the network of Mnih et al. (2015), and 32 rows every 8 steps."""
    import ale_py  # noqa: F401
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    import hmodrl

    ours, theirs = [], []
    plain = {"warmup": 256, "replay_size": 10_000, "double": False, "n_step": 1, "huber": 1, "compile": True}
    steps = 3072 if device == "cpu" else 16_384
    keys = {"trainer": plain, "network": {"dueling": False}, "eval": {"checks": 0}, "threads": 2, "device": device}
    agent = hmodrl.Agent(experiment="atari", env="ALE/Pong-v5", **keys)
    agent.learn(steps, callback=lambda progress: ours.append((progress.steps, time.time())))
    torch.set_num_threads(2)
    envs = VecFrameStack(make_atari_env("ALE/Pong-v5", 16, env_kwargs={"frameskip": 1}), 4)
    peer = DQN(
        "CnnPolicy",
        envs,
        buffer_size=10_000,
        learning_starts=256,
        train_freq=1,
        gradient_steps=2,
        device=device,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
    )
    peer.learn(steps, lambda *_: theirs.append((peer.num_timesteps, time.time())) or True)
    return {"hmodrl": _rate(ours), "Stable-Baselines3": _rate(theirs)}


BASE = Work(envs=4, period=4, steps=20480)
VARIANTS = {
    "Base: 4 environments, an update every 4 steps": (BASE, {}),
    "Uncompiled": (BASE, {"trainer": {"compile": False}}),
    "Double, dueling, 3-step": (BASE, {"trainer": {"double": True, "n_step": 3}, "network": {"dueling": True}}),
    "Prioritised": (BASE, {"trainer": {"prioritized": 0.6}}),
    "Recurrent, 32 wide, unrolled 4": (BASE, {"network": {"recurrent": 32}, "trainer": {"unroll": 4}}),
    "10 × the steps": (replace(BASE, steps=204_800), {}),
    "10 × the replay and steps": (replace(BASE, steps=204_800), {"trainer": {"replay_size": 500_000}}),
    "10 × the modules": (replace(BASE, modules=10), {}),
    "10 × the environments": (replace(BASE, envs=40), {}),
}


def variant(name, started):
    work, changes = VARIANTS[name]
    Clock.times.clear()
    libraries.hmodrl(work, **changes)
    return reading(work, started)
