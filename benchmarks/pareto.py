"""Hypervolume and CPU time of `pareto`, and of morl-baselines' Envelope and GPI-LS.

    python benchmarks/pareto.py hmodrl
    WANDB_MODE=disabled python benchmarks/pareto.py envelope --seeds 200

Prints one line of JSON for each run. Every method is timed by `time.process_time` on one thread, without its
imports and without the fresh episodes that score its front.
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
import hmodrl.dqn.trainer


class Problem(NamedTuple):
    gamma: float
    reference: list[float]
    episodes: int  # for each point of the front
    best: float  # the true hypervolume


PROBLEMS = {
    "deep-sea-treasure-v0": Problem(0.99, [0, -50], 1, 854.85),
    "deep-sea-treasure-concave-v0": Problem(0.99, [0, -50], 1, 3688.38),
    "resource-gathering-v0": Problem(0.99, [-1, -1, -2], 30, 5.415),
    "minecart-v0": Problem(0.98, [-1, -1, -200], 5, 668.18),
}


def ours(env_id: str, seed: int, steps: int | None) -> tuple[np.ndarray, float, int]:
    problem = PROBLEMS[env_id]
    keys = [f"env.id={env_id}", f"seed={seed}", f"gamma={problem.gamma}", f"eval.episodes={problem.episodes}"]
    config = hmodrl.experiment("pareto", *keys, "trainer.compile=true", *([f"steps={steps}"] if steps else []))
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        summary = hmodrl.train(config, folder, progress_bar=False).summary
    return np.array(summary["front"]), time.process_time() - started, summary["env_steps"]


def peer(method: str, env_id: str, seed: int, steps: int) -> tuple[np.ndarray, float, int]:
    """A network and an ε schedule that suit a short run."""
    from morl_baselines.common.evaluation import policy_evaluation_mo, seed_everything
    from morl_baselines.common.weights import equally_spaced_weights
    from morl_baselines.multi_policy.envelope.envelope import Envelope
    from morl_baselines.multi_policy.gpi_pd.gpi_pd import GPILS

    problem = PROBLEMS[env_id]
    seed_everything(seed)
    env = mo_gymnasium.make(env_id)
    trial = mo_gymnasium.make(env_id, max_episode_steps=min(env.spec.max_episode_steps, 250))  # 0.98^250 < 1%
    shared = {
        "gamma": problem.gamma, "net_arch": [128, 128], "batch_size": 64, "learning_rate": 1e-3,
        "initial_epsilon": 1.0, "final_epsilon": 0.05, "epsilon_decay_steps": steps // 2, "gradient_updates": 1,
        "target_net_update_freq": 200, "buffer_size": steps, "log": False, "seed": seed, "device": "cpu",
    }  # fmt: skip
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        if method == "envelope":
            agent = Envelope(env, per=False, **shared)
            agent.train(steps)
        else:
            agent = GPILS(env, **shared)
            agent.close_wandb = lambda: None
            rounds = {"timesteps_per_iter": steps // 5, "num_eval_episodes_for_front": min(problem.episodes, 3)}
            agent.train(steps, trial, np.array(problem.reference), checkpoints=False, **rounds)
    seconds = time.process_time() - started
    weights = equally_spaced_weights(len(problem.reference), n=100 if problem.episodes == 1 else 20)
    front = [policy_evaluation_mo(agent, trial, w, rep=problem.episodes)[3] for w in weights]
    return np.array(front), seconds, agent.global_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["hmodrl", "envelope", "gpi-ls"])
    parser.add_argument("--envs", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    torch.set_num_threads(1)
    for env_id in args.envs:
        problem = PROBLEMS[env_id]
        for seed in args.seeds:
            if args.method == "hmodrl":
                front, seconds, steps = ours(env_id, seed, args.steps)
            else:
                front, seconds, steps = peer(args.method, env_id, seed, args.steps or 90_000)
            volume = moocore.hypervolume(front, ref=problem.reference, maximise=True)
            line = {"method": args.method, "env": env_id, "seed": seed, "steps": steps, "cpu_seconds": seconds}
            line |= {"hypervolume": volume, "share": volume / problem.best}
            if env_id.startswith("deep-sea"):
                true = np.array(mo_gymnasium.make(env_id).unwrapped.pareto_front(problem.gamma))
                line["true_points"] = int(np.isclose(front[:, None], true, atol=1e-3).all(2).any(0).sum())
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
