"""Seconds for the same run from the command line and from Python, at two sizes: a table of docs/speed.md.

python benchmarks/interfaces.py [NAME ...]

Each is a whole process with a warm cache. The command also scores the run and writes its curves, and Python saves it.
"""

import subprocess
import sys
import tempfile
import time

import hmodrl

RUNS = {  # the environment, and the smaller budget
    "dqn": ("Acrobot-v1", 2000),
    "per_objective": ("fruit-tree-v0", 4000),
    "tasks": ("hmodrl/Office-v0", 4000),
    "goals": ("hmodrl/Maze-v0", 4000),
    "minatar": ("MinAtar/SpaceInvaders-v0", 8000),
    "data": ("Acrobot-v1", 2000),
}


def seconds(*arguments):
    started = time.time()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    return None if "Compiling the update" in done.stderr else time.time() - started


def both(name, budget, folder):
    env, experiment = RUNS[name][0], "dqn" if name == "data" else name
    keys = {"updates": budget, "data": f"{folder}/kept"} if name == "data" else {"steps": budget}
    if name == "data":
        hmodrl.Agent(env, keep_experience=True, trainer={"replay_ratio": 0.01}).learn(budget).save(keys["data"])
    typed = [
        "-m",
        "hmodrl",
        "train",
        f"experiment={experiment}",
        f"env.id={env}",
        *(f"{k}={v}" for k, v in keys.items()),
    ]
    code = f"import hmodrl; hmodrl.Agent({env!r}, experiment={experiment!r}).learn(**{keys}).save('{folder}/agent')"
    command = seconds(*typed, f"hydra.run.dir={folder}/first") or seconds(*typed, f"hydra.run.dir={folder}/again")
    return f"{budget:,} | {command:.1f} | {seconds('-c', code):.1f}"


if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            print(
                f"| {name} | {both(name, RUNS[name][1], small)} | {both(name, 10 * RUNS[name][1], large)} |", flush=True
            )
