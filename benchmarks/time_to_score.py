"""Seconds from a new process to a score, on our defaults and on the RL Baselines3 Zoo's tuned DQN and PPO.

python benchmarks/time_to_score.py [--libraries hmodrl dqn ppo] [--tasks CartPole-v1 ...] [--seeds N…]

Every 5,000 steps each plays five episodes, and if those reach the score, fifteen more. That time counts.
"""

import argparse
import subprocess
import sys
import time

import gymnasium
import numpy as np

SCORES = {"CartPole-v1": 475, "Acrobot-v1": -100, "LunarLander-v3": 200}
EVERY, CAP = 5000, 300
WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
STEADY = {"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0, "train_freq": 4,
          "target_update_interval": 250, "gradient_steps": -1, "exploration_fraction": 0.12,
          "exploration_final_eps": 0.1} | WIDE  # fmt: skip
ZOO = {  # environments, steps and arguments
    ("dqn", "CartPole-v1"): (1, 50_000, WIDE | {
        "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000, "train_freq": 256,
        "target_update_interval": 10, "gradient_steps": 128, "exploration_fraction": 0.16,
        "exploration_final_eps": 0.04}),
    ("dqn", "Acrobot-v1"): (1, 100_000, STEADY),
    ("dqn", "LunarLander-v3"): (1, 100_000, STEADY),
    ("ppo", "CartPole-v1"): (8, 100_000, {
        "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20,
        "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left}),
    ("ppo", "Acrobot-v1"): (16, 1_000_000, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
    ("ppo", "LunarLander-v3"): (16, 1_000_000, {
        "n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01}),
}  # fmt: skip


def watcher(task, act):
    """Is told the steps so far, and ends the process once the score is reached."""
    env, due = gymnasium.make(task), EVERY

    def episode():
        (obs, _), state, total, ended = env.reset(), None, 0, []
        while not any(ended):
            action, state = act(obs, state)
            obs, reward, *ended, _ = env.step(int(action))
            total += reward
        return total

    def watch(steps):
        nonlocal due
        if steps >= due:
            due, first = due + EVERY, [episode() for _ in range(5)]
            if np.mean(first) >= SCORES[task] <= np.mean([*first, *(episode() for _ in range(15))]):
                print(f"{steps:,} steps")
                sys.exit()
        return True

    env.reset(seed=10**6)
    return watch


def child(library, task, seed):
    if library == "hmodrl":
        import hmodrl

        agent = hmodrl.Agent(task, seed=seed, eval={"checks": 0})
        watch = watcher(task, agent.predict)
        while True:
            agent.learn(callback=lambda progress: watch(progress.steps))
    import stable_baselines3 as sb3
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    count, steps, keys = ZOO[library, task]
    envs, scaled = make_vec_env(task, count, seed=seed), lambda obs: obs
    if (library, task) == ("ppo", "Acrobot-v1"):
        scaled = (envs := VecNormalize(envs)).normalize_obs
    model = getattr(sb3, library.upper())("MlpPolicy", envs, seed=seed, **keys)
    watch = watcher(task, lambda obs, state: model.predict(scaled(obs), deterministic=True))
    model.learn(steps, lambda *_: watch(model.num_timesteps))
    print("not reached in its budget")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        sys.exit(child(sys.argv[2], sys.argv[3], int(sys.argv[4])))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", default=["hmodrl", "dqn", "ppo"])
    parser.add_argument("--tasks", nargs="+", default=list(SCORES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    args = parser.parse_args()
    for task, library, seed in ((t, x, s) for t in args.tasks for x in args.libraries for s in args.seeds):
        started, line = time.time(), [sys.executable, __file__, "--child", library, task, str(seed)]
        try:
            said = subprocess.run(line, stdout=subprocess.PIPE, text=True, timeout=CAP, check=True).stdout.strip()
        except subprocess.TimeoutExpired:
            said = "not reached"
        print(f"{task} {library} {seed}: {time.time() - started:.1f} s, {said}", flush=True)
