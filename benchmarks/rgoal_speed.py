"""CPU time and memory of the RGoal core: compiled against uncompiled, and on larger problems."""

import json
import os
import subprocess
import sys
import time

import numpy as np

from hmodrl.envs.rooms import Rooms
from hmodrl.envs.rooms_maps import generate_rooms
from hmodrl.rgoal import kernels, paper
from hmodrl.rgoal.model import Memory
from hmodrl.rgoal.table import new_table

SEEDS = range(100, 105)


def timed(function, *args):
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def loop_rates(env, landmarks, steps):
    """Steps a second of the paper's loop from a new table, for each seed."""
    pairs = np.array([(s, g) for s in range(len(env.successors)) for g, at in enumerate(landmarks) if s != at])
    rates = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        table = new_table(len(env.successors), landmarks, 8, rng=rng)
        paper.scores(table, env, pairs, 1, 1, rng)  # compiles, or loads the cache
        rates.append(steps / timed(paper.scores, table, env, pairs, steps, 1, rng))
    return rates


def scale(name, env, landmarks):
    states = len(env.successors)
    rates = loop_rates(env, landmarks, 1_000_000)
    memory = Memory(states, 8)
    for s, a in np.ndindex(states, 8):
        memory.add(s, a, env.rewards[s, a], env.successors[s, a], False)
    frugal, full = new_table(states, landmarks, 8, subgoals=False), new_table(states, landmarks, 8)
    sweeps = [timed(memory.teach, frugal) for _ in range(6)][1:]
    thoughts = [timed(kernels.think_between_landmarks, full, 10_000, np.random.default_rng(0)) for _ in range(6)]
    print(
        f"{name}: {states} states, {len(landmarks)} landmarks. Published: {np.mean(rates) / 1e6:.1f} ± "
        f"{np.std(rates) / 1e6:.1f}M steps/s, 10k think steps {1e3 * np.median(thoughts):.0f} ms, "
        f"{full.M.nbytes / 1e6:.2f} MB. Frugal: sweeps {1e3 * np.median(sweeps):.0f} ms, "
        f"{frugal.M.nbytes / 1e6:.2f} MB"
    )


def main():
    env = Rooms()
    marks = list(env.landmarks.values())
    if os.environ.get("NUMBA_DISABLE_JIT"):
        print(json.dumps(loop_rates(env, marks, 200_000)))
        return
    plain = json.loads(subprocess.check_output([sys.executable, __file__], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}))
    compiled = loop_rates(env, marks, 200_000)
    ratios = np.divide(compiled, plain)
    print(
        f"Compiled {np.mean(compiled):,.0f} steps/s, uncompiled {np.mean(plain):,.0f}: "
        f"{ratios.mean():.0f} times ({ratios.min():.0f}–{ratios.max():.0f})"
    )
    large = Rooms(generate_rooms(3, 4, 16))
    scale("The paper's map", env, marks)
    scale("Ten times the states", large, list(large.landmarks.values())[:10])
    scale("Ten times the landmarks", env, list(range(0, 300, 3)))


if __name__ == "__main__":
    main()
