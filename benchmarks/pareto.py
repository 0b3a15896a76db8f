"""Hypervolume, expected utility and CPU time of `pareto`, and of morl-baselines' GPI-LS.

    python benchmarks/pareto.py hmodrl [--tasks sea fruit6 ...]
    WANDB_MODE=disabled python benchmarks/pareto.py gpi-ls --tasks minecart --seeds 200 --steps 90000

Prints one line of JSON for each run. Every method is timed by `time.process_time` on one thread, without the
one-off C++ compile. Returns are discounted.
"""

import argparse
import contextlib
import io
import json
import tempfile
import time
from typing import NamedTuple

import mo_gymnasium
import moocore
import numpy as np
import torch

import hmodrl


class Problem(NamedTuple):
    env: str
    reference: list[float]
    best: float | None = None  # the true hypervolume, where the environment does not give its front
    gamma: float = 0.99
    episodes: int = 1  # for each point of the front
    steps: int | None = None
    args: dict = {}  # noqa: RUF012


PROBLEMS = {
    "sea": Problem("deep-sea-treasure-v0", [0, -50]),
    "concave": Problem("deep-sea-treasure-concave-v0", [0, -50]),
    "mirrored": Problem("deep-sea-treasure-mirrored-v0", [0, -50]),
    **{f"fruit{depth}": Problem("fruit-tree-v0", [0] * 6, args={"depth": depth}) for depth in (5, 6, 7)},
    "minecart": Problem("minecart-v0", [-1, -1, -200], 668.18, 0.98, 20, 200_000),
    "lander": Problem("mo-lunar-lander-v3", [-101, -1001, -101, -101], np.nan, episodes=10, steps=300_000),
    "car": Problem("mo-mountaincar-v0", [-101, -101, -101], np.nan, episodes=10, steps=300_000),
}


def ours(problem, seed, steps):
    keys = [f"env.id={problem.env}", f"seed={seed}", f"gamma={problem.gamma}", f"eval.episodes={problem.episodes}"]
    keys += [f"env.args.{key}={value}" for key, value in problem.args.items()]
    config = hmodrl.experiment("pareto", *keys, *([f"steps={steps}"] if steps else []))
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        summary = hmodrl.train(config, folder, progress_bar=False).summary
    return np.array(summary["front"]), time.process_time() - started, summary["env_steps"]


def peer(problem, seed, steps):
    """A network and an ε schedule that suit a short run."""
    from morl_baselines.common.evaluation import policy_evaluation_mo, seed_everything
    from morl_baselines.common.weights import equally_spaced_weights
    from morl_baselines.multi_policy.gpi_pd.gpi_pd import GPILS

    seed_everything(seed)
    env = mo_gymnasium.make(problem.env, **problem.args)
    trial = mo_gymnasium.make(problem.env, max_episode_steps=250, **problem.args)  # 0.98^250 < 1%
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        agent = GPILS(
            env, gamma=problem.gamma, net_arch=[128, 128], batch_size=64, learning_rate=1e-3, gradient_updates=1,
            initial_epsilon=1.0, final_epsilon=0.05, epsilon_decay_steps=steps // 2,
            target_net_update_freq=200, buffer_size=steps, log=False, seed=seed, device="cpu",
        )  # fmt: skip
        agent.close_wandb = lambda: None
        rounds = {"timesteps_per_iter": steps // 5, "num_eval_episodes_for_front": min(problem.episodes, 3)}
        agent.train(steps, trial, np.array(problem.reference), checkpoints=False, **rounds)
    seconds = time.process_time() - started
    weights = equally_spaced_weights(len(problem.reference), n=100 if problem.episodes == 1 else 20)
    front = [policy_evaluation_mo(agent, trial, w, rep=min(problem.episodes, 5))[3] for w in weights]
    return np.array(front), seconds, agent.global_step


def measured(problem, front):
    def volume(points):
        return moocore.hypervolume(points, ref=problem.reference, maximise=True)

    weights = np.random.default_rng(0).dirichlet(np.ones(front.shape[1]), 1000)
    found = {"hypervolume": volume(front), "expected_utility": (weights @ front.T).max(1).mean()}
    if problem.best is None:
        true = np.array(mo_gymnasium.make(problem.env, **problem.args).unwrapped.pareto_front(problem.gamma))
        points = int(np.isclose(front[:, None], true, atol=1e-3).all(2).any(0).sum())
        return found | {"share": volume(front) / volume(true), "points": f"{points} of {len(true)}"}
    return found | {"share": volume(front) / problem.best}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["hmodrl", "gpi-ls"])
    parser.add_argument("--tasks", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    torch.set_num_threads(1)
    for name in args.tasks:
        for seed in args.seeds:
            run, problem = ours if args.method == "hmodrl" else peer, PROBLEMS[name]
            front, seconds, steps = run(problem, seed, args.steps or problem.steps)
            line = {"method": args.method, "task": name, "seed": seed, "steps": steps, "cpu_seconds": round(seconds)}
            print(json.dumps(line | measured(problem, front)), flush=True)
