"""Times hmodrl beside Stable-Baselines3, SBX and Tianshou on equal work, and prints the tables of docs/speed.md.

python benchmarks/speed [NAME ...]     NAME is a work, or solve, predict, atari or variants. Default: all.

A work, or atari, runs on a GPU with @cuda after its name.

Run it from the repository's root on a quiet machine, with the extra `peers`. Each figure has a process of its own.
"""

import json
import resource
import subprocess
import sys
import time
from dataclasses import replace

import around
import libraries
import numpy as np
from works import WORKS, reading

PEERS = ("sb3", "sbx", "tianshou")
ROUNDS = 3  # the libraries take turns, so that a change in the machine's speed falls on all of them


def work_of(name):
    name, _, device = name.partition("@")
    return replace(WORKS[name], device=device or "cpu")


def child(started, kind, *arguments):
    if kind == "work":
        getattr(libraries, arguments[0])(work := replace(work_of(arguments[2]), threads=int(arguments[1])))
        found = reading(work, float(started))
    elif kind == "variant":
        found = around.variant(arguments[0], float(started))
    elif kind.startswith("atari"):
        found = around.atari(kind.partition("@")[2] or "cpu")
    else:
        found = getattr(around, kind)(*map(int, arguments))
    print(json.dumps(found | {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))


def measure(*arguments, again=False):
    started = time.time()
    line = [sys.executable, sys.argv[0], "--child", str(started), *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    compiled = "Compiling the update" in done.stderr
    if done.returncode or (compiled and again) or "Training without the" in done.stderr:
        sys.exit(done.stderr)
    if compiled:
        print(f"| {arguments[-1]} | hmodrl, with its first compile | | | {time.time() - started:.0f} s in all | | |")
        return measure(*arguments, again=True)
    return json.loads(done.stdout.splitlines()[-1]) | {"seconds": time.time() - started}


def spread(figures, form=",.0f"):
    return f"{np.median(figures):{form}} ({min(figures):{form}}–{max(figures):{form}})"


def rate_of(library, name):
    """A peer needs an agent for each module, so its rate is that of one agent, divided.

    hmodrl updates in a second thread, so a PyTorch peer has the better of one thread and two.
    """
    from hmodrl.machine import cores

    work = work_of(name)
    agents = 1 if library.startswith("hmodrl") else work.modules
    if agents > 1:
        single = next(key for key, other in WORKS.items() if other == replace(work, modules=1, device="cpu"))
        name = single + "".join(name.partition("@")[1:])
    tries_both = library in ("sb3", "tianshou") and work.device == "cpu"
    threads = {1, min(cores(), 2)} if tries_both else {work.threads}
    found = max((measure("work", library, count, name) for count in threads), key=lambda one: np.median(one["rates"]))
    return found | {"rate": np.median(found["rates"]) / agents}


def compare(name):
    ours = ["hmodrl", "hmodrl_float32"] if work_of(name).is_halved else ["hmodrl"]
    rounds = [{library: rate_of(library, name) for library in (*ours, *PEERS)} for _ in range(ROUNDS)]
    for library, found in rounds[0].items():
        rates = spread([each[library]["rate"] for each in rounds])
        ratios = spread([each["hmodrl"]["rate"] / each[library]["rate"] for each in rounds], ".2f")
        startup = np.median([each[library]["startup"] for each in rounds])
        learned = f"{found['first']:.3g} → {found['last']:.3g}" + " NOT LEARNING" * (found["last"] <= found["first"])
        print(
            f"| {name} | {library} | {rates} | {ratios} | {startup:.1f} | {found['MB']:.0f} | {learned} |", flush=True
        )


def solve():
    for library in ("hmodrl", "sb3"):
        runs = [measure(f"solve_{library}", seed) for seed in range(200, 205)]
        each = ", ".join(f"{run['seconds']:.1f} s ({run['steps']:,} steps, {run['score']:.0f})" for run in runs)
        print(f"| {library} | {np.median([run['seconds'] for run in runs]):.1f} s | {each} |", flush=True)


def main(names):
    print("| Work | Library | Steps a second | hmodrl ÷ it | Start-up, s | Peak MB | Return, first → last |")
    for name in names:
        if name.partition("@")[0] in WORKS:
            compare(name)
        elif name == "solve":
            solve()
        elif name == "variants":
            for variant in around.VARIANTS:
                found = measure("variant", variant)
                print(f"| {variant} | {spread(found['rates'])} | {found['MB']:.0f} |", flush=True)
        else:
            for key, value in measure(name).items():
                print(f"| {name}: {key} | {value:.2f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        import logging

        logging.getLogger("hmodrl").addHandler(logging.StreamHandler())
        logging.getLogger("hmodrl").setLevel(logging.INFO)
        child(*sys.argv[2:])
    else:
        main(sys.argv[1:] or [*WORKS, "solve", "predict", "atari", "variants"])
