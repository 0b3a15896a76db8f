"""How well one run of `per_objective` answers preferences and limits, with its default settings.

python benchmarks/preferences.py bakery|servers|added|resource-gathering|four-room|ring2|ring6|ring12 [--seeds ...]

Prints one line of JSON for each run. Give a ring a process of its own, since it reports the peak memory.
"""

import argparse
import json
import resource
import tempfile
import time
from functools import cache, partial

import numpy as np
from preference_tasks import Bakery, Ring, Servers
from scipy.optimize import linprog

import hmodrl

PREFERENCES = np.random.default_rng(0).dirichlet(np.ones(3), 20)


def acting(agent, task):
    state = None

    def policy(counts, t):
        nonlocal state
        action, state = agent.predict(task.observe(counts, t), state)
        return action

    return policy


def judged(agent, task):
    """The share of the way from random actions to the optimum, summed over the preferences, and one limit."""
    rng = np.random.default_rng(0)
    random = task.play(lambda counts, t: rng.integers(task.action_space.n, size=len(counts[0])))
    played = cache(lambda policies: task.play(acting(agent, task)))
    ours = np.array([played(str(agent.set_preference(weights))) for weights in PREFERENCES])
    best = np.array([task.play(task.solve(weights)) for weights in PREFERENCES])
    gained, possible = (((returns - random) * PREFERENCES).sum(1) for returns in (ours, best))

    # The most of the first component, with the second at least halfway between the best policies for each.
    front = np.array([task.play(task.solve([1 - x, x, 0])) for x in np.linspace(0.001, 0.999, 100)])
    floor = front[[0, -1], 1].mean()
    optimum = -linprog(-front[:, 0], -front[None, :, 1], [-floor], np.ones((1, len(front))), [1]).fun
    agent.set_preference([1, 0, 0], at_least={1: floor})
    first, second, _ = task.play(acting(agent, task))
    limit = {"floor": floor, "kept": second, "optimum": optimum, "earned": first}
    return {"share": gained.sum() / possible.sum(), "worst_share": (gained / possible).min(), "limit": limit}


def exact(task, seed):
    agent = hmodrl.Agent(task, seed=seed).learn()
    return {"steps": agent.steps} | judged(agent, task())


def added(seed):
    """The bakery without its shortages, and then with them."""
    keys = ["per_objective", "env.factory=preference_tasks:Bakery", f"seed={seed}"]
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        hmodrl.train(hmodrl.experiment(*keys, "env.args.objectives=2"), old, progress_bar=False)
        run = hmodrl.train(hmodrl.experiment(*keys, f"layers.main.load={old}/modules/main"), new, progress_bar=False)
        return {"steps": run.summary["env_steps"]} | judged(hmodrl.load(new, trust=True), Bakery())


def summed(env_id, seed):
    agent = hmodrl.Agent(env_id, seed=seed).learn()
    return {"steps": agent.steps, "return": agent.evaluate()["return_mean"]}


def scaling(objectives, seed):
    agent = hmodrl.Agent(partial(Ring, objectives), seed=seed).learn()
    learned, milliseconds = time.process_time(), []
    for weights in np.random.default_rng(0).dirichlet(np.ones(objectives), 50):
        started = time.process_time()
        agent.set_preference(weights)
        milliseconds.append(1000 * (time.process_time() - started))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"learned_after": learned, "peak_mb": peak, "preference_ms": np.median(milliseconds)}


TASKS = {
    "bakery": partial(exact, Bakery),
    "servers": partial(exact, Servers),
    "added": added,
    "resource-gathering": partial(summed, "resource-gathering-v0"),
    "four-room": partial(summed, "four-room-v0"),
} | {f"ring{objectives}": partial(scaling, objectives) for objectives in (2, 6, 12)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    args = parser.parse_args()
    for name in args.tasks:
        for seed in args.seeds:
            started = time.process_time()
            found = {"task": name, "seed": seed} | TASKS[name](seed)
            print(json.dumps(found | {"cpu_seconds": time.process_time() - started}), flush=True)
