"""experiment=tasks on tasks that it was never trained on, against the shortest paths.

python benchmarks/tasks.py {office,craft,scattered} [--steps N] [--seeds N…] [--explore 0.1] [--noise N]
"""

import argparse
import time
from collections import deque

import gymnasium
import numpy as np

import hmodrl


def then(*parts, **keys):
    return {"sequence": list(parts), **keys}


def both(*parts, **keys):
    return {"all": list(parts), **keys}


OFFICE = [
    then("coffee", "office", never=["plant"]),
    then("mail", "office", never=["plant"]),
    then(both("coffee", "mail"), "office", never=["plant"]),
    then("a", "b", "c", "d", never=["plant"]),
]
STICK_AND_IRON = both(then("wood", "workbench"), "iron")
CRAFT = [
    then("wood", "toolshed"),
    then("wood", "workbench"),
    then("grass", "factory"),
    then("grass", "toolshed"),
    then(both("iron", "wood"), "factory"),
    then(both(then("wood", "toolshed"), "grass"), "workbench"),
    then(STICK_AND_IRON, "toolshed"),
    then(both("wood", "iron"), "workbench"),
    then(both("iron", "wood"), "factory", "gold"),
    then(STICK_AND_IRON, "toolshed", "gem"),
]


def left(task, events):
    """The task after a step: True if it is done, and False if it has failed. It shares no code with the planner."""
    if isinstance(task, str):
        return task in events or task
    if set(task.get("never", ())) & set(events):
        return False
    form = next(key for key in task if key != "never")
    under_way = task[form][:1] if form == "sequence" else task[form]
    parts = [left(part, events) for part in under_way] + task[form][len(under_way) :]
    if any(part is (form == "any") for part in parts):
        return form == "any"
    parts = [part for part in parts if not isinstance(part, bool)]
    return task | {form: parts} if parts else form != "any"


def shortest(env, task):
    """From where the agent stands, by breadth-first search on the true map. None if it cannot be done."""
    queue, seen = deque([(env.cell, task, 1)]), set()
    while queue:
        cell, task, steps = queue.popleft()
        for there in env.successors[cell].tolist():
            after = left(task, [env.things[there]]) if there in env.things else task
            if after is True:
                return steps
            if after is not False and (key := (there, repr(after))) not in seen:
                seen.add(key)
                queue.append((there, after, steps + 1))
    return None


def walk(agent, env, task, seed, explore=0.0):
    """The steps to do the task or None, and the steps taken. A share `explore` of its actions are random."""
    (obs, info), state, rng = env.reset(seed=seed), None, np.random.default_rng(seed)
    for steps in range(1, 10**6):
        action, state = agent.predict(obs, state, info=info)
        obs, _, terminated, truncated, info = env.step(int(rng.integers(4)) if rng.random() < explore else action)
        task = left(task, [name for name, happened in info.items() if happened])
        if isinstance(task, bool) or terminated or truncated:
            return steps if task is True else None, steps


def random_task(rng, names, hazard, depth=2):
    form = str(rng.choice(["sequence", "sequence", "all", "any"]))
    names = [str(name) for name in rng.permutation(names)]
    nests = [depth > 1 and rng.random() < 0.3 for _ in range(rng.integers(2, 4))]
    parts = [random_task(rng, names, hazard, depth - 1) if nest else names[i] for i, nest in enumerate(nests)]
    return {form: parts} | ({"never": [hazard]} if rng.random() < 0.35 * depth else {})


class Distracted(gymnasium.ObservationWrapper):
    """The position as numbers, with more numbers that are noise. No table can then be kept, and the skills act."""

    def __init__(self, env, noise):
        super().__init__(env)
        self.noise, self.observation_space = noise, gymnasium.spaces.Box(-np.inf, np.inf, (2 + noise,))

    def observation(self, obs):
        return np.r_[obs, self.np_random.random(self.noise)].astype(np.float32)


def score(name, seed, args):
    def make():
        env = gymnasium.make(f"hmodrl/{name.title()}-v0", **({} if name == "office" else {"layout": seed}))
        return Distracted(env, args.noise) if args.noise else env

    started, env, rng = time.process_time(), make(), np.random.default_rng(seed)
    agent = hmodrl.Agent(make, experiment="tasks", seed=seed).learn(args.steps)
    seconds, things = time.process_time() - started, sorted(set(env.unwrapped.event_names) - {"lava"})
    tasks = {"office": OFFICE, "craft": CRAFT}.get(name) or [random_task(rng, things, "lava") for _ in range(100)]
    ratios, rates = [], []
    for number, task in enumerate(tasks):
        env.reset(seed=number)
        if best := shortest(env.unwrapped, task):
            try:
                agent.set_task(task)
            except hmodrl.UserError:
                ratios.append(np.nan)
                continue
            ratios.append((walk(agent, env, task, number)[0] or np.nan) / best)
            tries = [walk(agent, env, task, 1000 * number + k, args.explore) for k in range(30 * bool(args.explore))]
            rates += [best * sum(bool(done) for done, _ in tries) / sum(steps for _, steps in tries)] if tries else []
    exploring = f", {np.mean(rates):.1%} of the best rate while exploring" if rates else ""
    print(
        f"{name} {seed}: {agent.steps:,} steps in {seconds:.0f} CPU s; {np.isfinite(ratios).sum()} of {len(ratios)} "
        f"done, paths {np.nanmean(ratios):.3f} (worst {np.nanmax(ratios):.3f}){exploring}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["office", "craft", "scattered"])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    parser.add_argument("--explore", type=float, default=0.0)
    parser.add_argument("--noise", type=int, default=0)
    args = parser.parse_args()
    for seed in args.seeds:
        score(args.name, seed, args)
