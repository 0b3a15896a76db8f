"""The time and memory of planning a new task, and a new event's skill from kept experience.

python benchmarks/task_costs.py
"""

import tempfile
import time
import tracemalloc

import gymnasium
import numpy as np
from tasks import OFFICE, shortest, then, walk

import hmodrl
from hmodrl.envs.things import Things, craft

EVENTS = [f"e{index}" for index in range(20)]


def field(places):
    """Craft's open field, with each of twenty events in so many places."""
    env = craft()
    cells = np.random.default_rng(0).permutation(len(env.successors)).tolist()
    things = dict(zip(cells, EVENTS * places, strict=False))
    return gymnasium.wrappers.TimeLimit(Things(env.grid, env.successors, things, env.starts), 1000)


def planning(places):
    agent = hmodrl.Agent(lambda: field(places), experiment="tasks", trainer={"replay_ratio": 0.002}).learn(40_000)
    rng, seconds = np.random.default_rng(0), []
    tracemalloc.start()
    for _ in range(10):
        started = time.process_time()
        agent.set_task(then(*rng.permutation(EVENTS)[:10].tolist()))
        seconds.append(time.process_time() - started)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"{20 * places} landmarks: {1000 * np.median(seconds):.1f} ms, {peak:.1f} MB")
    tracemalloc.stop()


def from_data():
    keys, env = {"experiment": "tasks", "seed": 200}, gymnasium.make("hmodrl/Office-v0")
    with tempfile.TemporaryDirectory() as run:
        hmodrl.Agent(env.spec.id, events=["coffee", "plant"], keep_experience=True, **keys).learn(25_000).save(run)
        agent = hmodrl.Agent(env.spec.id, events=["coffee", "plant", "mail", "office"], **keys)
        agent.learn(updates=2000, data=run)
    for task in OFFICE[:3]:
        agent.set_task(task)
        env.reset()
        best = shortest(env.unwrapped, task)
        print(f"With {agent.steps} new steps: {walk(agent, env, task, 0)[0]} steps, where the shortest is {best}")


if __name__ == "__main__":
    planning(1)
    planning(10)
    from_data()
