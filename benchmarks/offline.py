"""Learning from data, and estimating returns from it: the tables of docs/data.md.

python benchmarks/offline.py control|estimates|sepsis|growth|battery [--seeds 200 201 ...] [--d3rlpy PYTHON]

The datasets are made once, as Minari datasets under outputs/. `--d3rlpy` names the Python of an environment that has
d3rlpy, which needs an older Gymnasium. `battery` takes `--battery package.module:Env`.
"""

import argparse
import json
import os
import pkgutil
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import gymnasium
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer

import hmodrl
from hmodrl.offline.sources import read_dataset

HOME = Path(os.environ.setdefault("MINARI_DATASETS_PATH", str(Path("outputs/datasets").resolve())))
STEPS, UPDATES = 50_000, 20_000


def record(name, env, act, steps=np.inf, episodes=np.inf):
    if not (HOME / name).exists():
        buffers, seed = [], 10**6
        while sum(len(episode.rewards) for episode in buffers) < steps and len(buffers) < episodes:
            seen, rest = [env.reset(seed=(seed := seed + 1))[0]], []
            while not rest or not any(rest[-1][2:]):
                obs, *outcome, _ = env.step(action := act(seen[-1]))
                seen.append(obs)
                rest.append((action, *outcome))
            columns = dict(
                zip(
                    ("actions", "rewards", "terminations", "truncations"),
                    map(np.array, zip(*rest, strict=True)),
                    strict=True,
                )
            )
            buffers.append(EpisodeBuffer(observations=np.array(seen), **columns))
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        minari.create_dataset_from_buffers(name, buffers, **spaces)
    return name


def datasets(env_id):
    """Random actions, a scripted expert, and that expert with random actions mixed in for a middling return."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env, rng = gymnasium.make(env_id), np.random.default_rng(0)
    is_pole = env_id.startswith("CartPole")

    def expert(obs):
        return int(obs @ [0.05, 0.2, 1, 0.4] > 0) if is_pole else int(heuristic(env, obs))

    for quality, noise in (("random", 1), ("middling", 0.6 if is_pole else 0.3), ("expert", 0)):

        def act(obs, noise=noise):
            return int(rng.integers(env.action_space.n)) if rng.random() < noise else expert(obs)

        yield quality, record(f"{env_id.split('-')[0]}-{quality}-v0", env, act, STEPS), expert


def own_return(name):
    data = read_dataset(name)
    return data.reward.sum() / len(data.lengths)


def spread(values):
    return f"{np.mean(values):.4g} ± {np.std(values):.2g}"


def control(args):
    for env_id in args.envs:
        for quality, name, _ in datasets(env_id):
            ours, seconds = [], []
            for seed in args.seeds:
                agent, started = hmodrl.Agent(env_id, seed=seed, trainer=args.trainer), time.process_time()
                agent.learn(updates=UPDATES, data=name)
                seconds.append(time.process_time() - started)
                ours.append(agent.evaluate(50)["return_mean"])
            row = [env_id, quality, f"{own_return(name):.4g}", spread(ours), f"{min(ours):.4g}"]
            row.append(f"{np.median(seconds):.0f}")
            if args.d3rlpy:
                theirs, seconds = np.transpose([peer(args.d3rlpy, env_id, name, seed) for seed in args.seeds])
                row += [spread(theirs), f"{np.median(seconds):.0f}"]
            print("|", " | ".join(row), "|", flush=True)


def peer(python, env_id, name, seed):
    data = read_dataset(name)
    with tempfile.TemporaryDirectory() as folder:
        last = np.roll(~data.acted, -1)
        columns = {"observations": data.obs["obs"], "actions": data.action, "rewards": data.reward[:, 0]}
        columns |= {"terminals": data.terminated, "timeouts": last & ~data.terminated}
        np.savez(f"{folder}/data.npz", **{key: column[data.acted] for key, column in columns.items()})
        line = [python, Path(__file__).with_name("offline_d3rlpy.py"), f"{folder}/data.npz", env_id, UPDATES, seed]
        done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=True)
    return [float(x) for x in done.stdout.split()[-2:]]


def estimates(args):
    """Of the scripted expert, from each dataset."""
    for env_id in args.envs:
        for quality, name, expert in datasets(env_id):
            actions = np.eye(gymnasium.make(env_id).action_space.n)

            def module(obs, state, first, expert=expert, actions=actions):
                return actions[[expert(x) for x in obs["obs"]]], None

            for seed in args.seeds:
                agent = hmodrl.Agent(env_id, hmodrl.Layer({"expert": module}), seed=seed)
                report(f"{env_id}, {quality}", agent.estimate(name), agent.evaluate(200)["return_mean"])


def report(name, found, true):
    estimate = f"{found['return_mean']:.4g} ± {found['return_error']:.2g}"
    print(f"| {name} | {true:.4g} | {estimate} | {found['coverage']:.0%} | {found['reliable']} |", flush=True)


def sepsis(args):
    """Returns are exact, from the simulator's own matrices, which the agent never sees."""
    import icu_sepsis  # noqa: F401

    env, rng = gymnasium.make("Sepsis/ICU-Sepsis-v2"), np.random.default_rng(0)
    clinicians, model = env.unwrapped.expert_policy, env.unwrapped.dynamics

    def exact(policy):
        moves = np.einsum("sa,sat->st", policy, model["tx_mat"])[:713, :713]
        paid = np.einsum("sa,sat,sat->s", policy, model["tx_mat"], model["r_mat"])[:713]
        return model["d_0"][:713] @ np.linalg.solve(np.eye(713) - moves, paid)

    print(f"| The clinicians' policy | {exact(clinicians):.4f} |")
    for episodes in args.episodes:
        name = record(f"sepsis-{episodes}-v0", env, lambda s: rng.choice(25, p=clinicians[s]), episodes=episodes)
        agents = [
            hmodrl.Agent(data=name, seed=seed, trainer=args.trainer).learn(updates=UPDATES) for seed in args.seeds
        ]
        returns = [exact(np.eye(25)[agent.predict(np.arange(716))[0]]) for agent in agents]
        print(f"| {episodes:,} | {spread(returns)} | worst {min(returns):.4f} |", flush=True)
    report("The last of these", agents[-1].estimate(), returns[-1])


def growth(args):
    """Reading a dataset, finding what it covers, and filling the replay buffer."""
    env = gymnasium.make("CartPole-v1")
    for steps in (1000, 50_000, 500_000):
        name = record(f"growth-{steps}-v0", env, lambda obs: int(obs @ [0.05, 0.2, 1, 0.4] > 0), steps)
        tracemalloc.start()
        started = time.process_time()
        hmodrl.Agent(data=name).learn(updates=1)
        print(
            f"| {steps:,} | {time.process_time() - started:.1f} s | {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB |"
        )
        tracemalloc.stop()


def battery(args):
    """A fourth objective, paid from the observation: to draw little from the grid at once."""
    maker = pkgutil.resolve_name(args.battery)

    def peak(step):
        grid = step.obs["obs"][:, 5] + 10 * (step.next_obs["obs"][:, 0] - step.obs["obs"][:, 0])
        return -(np.maximum(grid, 0) ** 2), step.ended & False

    def earned(act):
        envs, total = [maker() for _ in range(200)], 0
        obs = np.stack([env.reset(seed=10**6 + i)[0] for i, env in enumerate(envs)])
        for _ in range(48):
            after = np.stack([env.step(action)[0] for env, action in zip(envs, act(obs), strict=True)])
            total, obs = total - (np.maximum(obs[:, 5] + 10 * (after[:, 0] - obs[:, 0]), 0) ** 2).mean(), after
        return total

    idle = earned(lambda obs: np.full(len(obs), 2))
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as run:
            hmodrl.Agent(maker, seed=seed, keep_experience=True).learn(100_000).save(run)
            kept, afresh = (hmodrl.Agent(maker, hmodrl.Layer({"peak": hmodrl.DQN(peak)}), seed=seed) for _ in range(2))
            kept.learn(data=run), afresh.learn()  # as many updates each
            gains = [earned(lambda obs, agent=agent: agent.predict(obs)[0]) - idle for agent in (kept, afresh)]
            print(f"| {seed} | {gains[0]:.3f} | {gains[1]:.3f} | {gains[0] / gains[1]:.1%} |", flush=True)
            report("The new module", kept.estimate(), kept.evaluate(500)["return_mean"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=["control", "estimates", "sepsis", "growth", "battery"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[200, 201, 202, 203, 204])
    parser.add_argument("--envs", nargs="+", default=["CartPole-v1", "LunarLander-v3"])
    parser.add_argument("--episodes", nargs="+", type=int, default=[100, 1000, 10_000, 50_000])
    parser.add_argument("--trainer", type=json.loads, help="keys of the trainer, as JSON")
    parser.add_argument("--d3rlpy")
    parser.add_argument("--battery")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for table in args.tables:
        globals()[table](args)
