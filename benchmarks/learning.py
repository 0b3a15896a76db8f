"""The learning results of docs/results.md, as rows of a table.

python benchmarks/learning.py cheese|mazes|cat|cats|flat|dqn|pixels|doorkey|minatar|mo [--seeds 200 201 ...]
"""

import argparse
import resource
import tempfile
import warnings

import gymnasium
import numpy as np

import hmodrl
from hmodrl.envs.mazes import generate_maze

REVISITS = "env.order=[1,2,1,3,1,4]"


def cpu_seconds():
    """Ours alone: the one-off work of the C++ compiler is left out."""
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def train(experiment, *overrides, folder=None):
    with tempfile.TemporaryDirectory() as scratch:
        started = cpu_seconds()
        run = hmodrl.train(hmodrl.experiment(experiment, *overrides), folder or scratch, progress_bar=False)
        return run.summary | {"cpu": cpu_seconds() - started}


def row(name, runs):
    scores = np.array([run["eval"]["return_mean"] for run in runs])
    steps, checks, cpu = (np.mean([run[key] for run in runs]) for key in ("env_steps", "choosing_steps", "cpu"))
    optima = [run["eval"]["optimum"] for run in runs]
    share = f", worst {min(scores / optima):.0%} of the optimum" if all(optima) else ""
    each = " ".join(f"{score:.4g}" for score in scores)
    spread = f"{scores.mean():.4g} ± {scores.std():.2g}"
    print(f"| {name} | {steps:,.0f} | {checks:,.0f} | {cpu:.0f} | {spread} | {each}{share} |", flush=True)


def over_seeds(name, seeds, experiment, *overrides):
    row(name, [train(experiment, f"seed={seed}", *overrides) for seed in seeds])


def cheese(seeds):
    rows = {"cheese_maze": [], "New order 1,3,2,4": [], "New order 1,2,1,3,1,4": [], "cheese_maze_paper": []}
    for seed in seeds:
        with tempfile.TemporaryDirectory() as run:
            rows["cheese_maze"].append(train("cheese_maze", f"seed={seed}", folder=run))
            again = (f"seed={seed}", f"layers.places.load={run}/modules/places", "steps=5000")
            rows["New order 1,3,2,4"].append(train("cheese_maze", *again, "env.order=[1,3,2,4]"))
            rows["New order 1,2,1,3,1,4"].append(train("cheese_maze", *again, REVISITS))
        rows["cheese_maze_paper"].append(train("cheese_maze_paper", f"seed={seed}"))
    for name, runs in rows.items():
        row(name, runs)


def mazes(seeds):
    """Each seed has a maze of its own."""
    for side, loops, order in ((11, 0.1, REVISITS), (21, 0.1, REVISITS), (21, 0.0, "env.order=[1,2,3,4]")):
        runs = [train("cheese_maze", f"seed={s}", f"env.map={generate_maze(side, s, 4, loops)}", order) for s in seeds]
        row(f"{side} × {side}, loops {loops}, {order}", runs)


def cats(seeds):
    runs = [train("cheese_maze_cat", f"seed={s}", f"env.map={generate_maze(11, s, 4, 0.3)}") for s in seeds]
    row("The cat, 11 × 11", runs)
    print(np.round([run["eval"]["return_mean"] / run["eval"]["optimum"] for run in runs], 3))


def flat(seeds, steps=(27_640, 100_000)):
    """One DQN on the maze's own reward, with settings tuned for it. Random starts help only if it sees the cheese."""
    tuned = [
        "env.id=hmodrl/CheeseMaze-v0",
        "eval.episodes=1",
        "eval.check_episodes=1",
        "gamma=0.95",
        "trainer.reward_size=1",
        "trainer.epsilon=0.5",
        "trainer.explore_share=0.6",
        "trainer.max_repeat=8",
        "trainer.target_every=50",
        "trainer.compile=true",
    ]
    random_starts = "stages=[{layer:main,env:{max_steps:100,args:{random_start:true}}}]"
    variants = {
        "same observation": [],
        "same memory": ["network.history=6", "network.remember_when=ate"],
        "shown the cheese": ["env.args.show_cheese=true", random_starts],
    }
    for name, changes in variants.items():
        for budget in steps:
            over_seeds(f"Flat, {name}", seeds, "dqn", *tuned, *changes, f"steps={budget}")


def dqn(seeds):
    for env_id, steps in (("CartPole-v1", 1e5), ("Acrobot-v1", 1e5), ("CliffWalking-v1", 1e5), ("FrozenLake-v1", 2e5)):
        episodes = 2000 if env_id == "FrozenLake-v1" else 100
        over_seeds(env_id, seeds, "dqn", f"env.id={env_id}", f"steps={steps}", f"eval.episodes={episodes}")
    for preset in ("mountain_car", "lunar_lander"):
        over_seeds(preset, seeds, preset)


def cat(seeds):
    over_seeds("cheese_maze_cat", seeds, "cheese_maze_cat")


def minatar(seeds):
    for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"):
        over_seeds(game, seeds, "minatar", f"env.id=MinAtar/{game}-v0")


def pixels(seeds):
    over_seeds("cheese_maze_pixels", seeds, "cheese_maze_pixels")


def doorkey(seeds):
    over_seeds("doorkey", seeds, "doorkey")


def mo(seeds):
    """A short run on every MO-Gymnasium environment, to show that it trains and evaluates. It measures no learning."""
    import mo_gymnasium  # noqa: F401

    for env_id, spec in list(gymnasium.registry.items()):
        if "mo_gymnasium" in str(spec.entry_point):
            short = (
                "steps=1000",
                "trainer.replay_ratio=0.05",
                "trainer.batch_size=8",
                "eval.episodes=2",
                "eval.max_steps=200",
            )
            try:
                run = train("per_objective", f"env.id={env_id}", f"seed={seeds[0]}", *short)
                print(f"| {env_id} | {np.round(run['eval']['vector_return_mean'], 2).tolist()} |", flush=True)
            except hmodrl.UserError as error:
                print(f"| {env_id} | {str(error).splitlines()[0][:90]} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    tables = ["cheese", "mazes", "cat", "cats", "flat", "dqn", "pixels", "doorkey", "minatar", "mo"]
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--seeds", nargs="+", type=int, default=[200, 201, 202, 203, 204])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Run | Steps | Steps to choose the best | CPU seconds | Return | Each seed |\n|---|---|---|---|---|---|")
    for table in args.tables:
        globals()[table](args.seeds)
