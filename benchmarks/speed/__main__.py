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
from functools import cache

import around
import libraries
import numpy as np
from works import WORKS, reading

PEERS = ("sb3", "sbx", "tianshou")


def work_of(name):
    name, _, device = name.partition("@")
    return replace(WORKS[name], device=device or "cpu")


def child(started, kind, *arguments):
    if kind == "work":
        getattr(libraries, arguments[0])(work := work_of(arguments[1]))
        found = reading(work, float(started))
    elif kind == "variant":
        found = around.variant(arguments[0], float(started))
    elif kind.startswith("atari"):
        found = around.atari(kind.partition("@")[2] or "cpu")
    else:
        found = getattr(around, kind)(*map(int, arguments))
    print(json.dumps(found | {"MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}))


def measure(*arguments):
    started = time.time()
    line = [sys.executable, sys.argv[0], "--child", str(started), *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    if "Compiling the update" in done.stderr:
        print(f"| {arguments[-1]} | hmodrl, with its first compile | | | {time.time() - started:.0f} s in all | | |")
        return measure(*arguments)
    return json.loads(done.stdout.splitlines()[-1]) | {"seconds": time.time() - started}


def speed(found):
    return f"{np.median(found['rates']):,.0f} ({min(found['rates']):,.0f}–{max(found['rates']):,.0f})"


@cache
def peer_on(peer, name):
    """A peer needs an agent for each module, so its rate is that of one agent, divided."""
    work = work_of(name)
    if work.modules == 1:
        return measure("work", peer, name)
    single = next(key for key, other in WORKS.items() if other == replace(work, modules=1, device="cpu"))
    alone = peer_on(peer, single + "".join(name.partition("@")[1:]))
    return alone | {"rates": [rate / work.modules for rate in alone["rates"]]}


def compare(name):
    ours = measure("work", "hmodrl", name)
    for library, found in [("hmodrl", ours), *((peer, peer_on(peer, name)) for peer in PEERS)]:
        ratio = np.median(ours["rates"]) / np.median(found["rates"])
        learned = f"{found['first']:.3g} → {found['last']:.3g}" + " NOT LEARNING" * (found["last"] <= found["first"])
        cells = (name, library, speed(found), f"{ratio:.1f}", f"{found['startup']:.1f}", f"{found['MB']:.0f}", learned)
        print("|", " | ".join(cells), "|", flush=True)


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
                print(f"| {variant} | {speed(found)} | {found['MB']:.0f} |", flush=True)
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
