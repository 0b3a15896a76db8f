"""Every arbiter, the learned gate and a flat DQN, on three tasks.

    python benchmarks/arbitration.py outputs/arbitration

Runs that the folder already holds are not repeated. Prints one Markdown table for each task.
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hmodrl
from hmodrl import schema
from hmodrl.storage import read_json

Row = tuple[str, float, int]  # what was scored, its mean return, and all the steps that it learned from

CONNECTIONS = {
    "ABAM, regret": {"kind": "abam", "evidence": "regret"},
    "ABAM, confidence": {"kind": "abam", "evidence": "confidence"},
    "Summed Q": {"kind": "sum"},
    "Summed Q, raw units": {"kind": "sum", "normalize": False},
    "Strict priority": {"kind": "priority", "indifference": 0.5},
    "Decision values": {"kind": "decision_values"},
}
SEARCHED = ("ABAM, regret", "Summed Q", "Strict priority", "Decision values")
STAKES = {"num_envs": 64, "replay_ratio": 0.05, "learning_rate": 0.003, "target_every": 25, "gap": 0, "epsilon": 0.1}


class Bench:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed

    def config(self, experiment: str, *keys: str) -> dict:
        keys = (f"seed={self.seed}", "trainer.compile=true", "log_points=0", *keys)
        return hmodrl.experiment(experiment, *keys).model_dump(mode="json", exclude_unset=True)

    def run(self, name: str, config: dict, earlier_steps: int = 0, **changes: object) -> Row:
        folder = self.path(name)
        if not (folder / "summary.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            hmodrl.train(schema.merged(config, changes), folder, progress_bar=False)
        summary = read_json(folder / "summary.json")
        return name, summary["eval"]["return_mean"], earlier_steps + summary["env_steps"] + summary["choosing_steps"]

    def path(self, name: str) -> Path:
        return self.folder / str(self.seed) / "".join(c if c.isalnum() else "_" for c in name)

    def arbiters(self, base: dict, layer: str, steps: int, search: dict, stakes: int) -> Iterator[Row]:
        """Each arbiter over the frozen modules of `base`, as it comes and after a search of the same length."""
        for name, connection in CONNECTIONS.items():
            own: dict = {"connection": connection}
            stages, spent = [], steps
            if layer == "places" and name == "Strict priority":
                own["modules"] = {"avoid": {"priority": 1}}
            if name == "Decision values":
                own["gate"] = {"kind": "decision_values"}
                if layer == "places":
                    own["modules"] = {"avoid": {"threshold": None, "weight": 0.05}}
                stages = [{"layer": layer, "kind": "decision_values", "steps": stakes, "trainer": STAKES}]
            yield (row := self.run(name, base, spent, layers={layer: own}, stages=stages))
            if name in SEARCHED:
                if stages:
                    own["gate"]["load"], spent = str(self.path(name) / "gates" / layer), row[2]
                stages = [{"layer": layer, "kind": "search"} | search]
                yield self.run(f"{name}, searched", base, spent, layers={layer: own}, stages=stages)

    def frozen(self, config: dict, name: str) -> dict:
        layers = {layer: {"load": str(self.path(name) / "modules" / layer)} for layer in config["layers"]}
        return schema.merged(config, {"layers": layers})


def cat(bench: Bench) -> Iterator[Row]:
    config = bench.config("cheese_maze_cat")
    yield bench.run("cheese_maze_cat", config)

    search = config["stages"].pop()
    yield (modules := bench.run("before the search", config))
    base = bench.frozen(config, "before the search")
    closed = {"places": {"modules": {"avoid": {"threshold": "closed"}}}}
    yield bench.run("avoid closed", base, layers=closed, stages=[])
    yield bench.run("Learned gate", bench.config("cheese_maze_cat_gate"))

    yield from bench.arbiters(base, "places", modules[2], search, stakes=50_000)
    yield from flat_with_cat(bench, config, modules[2] + search["steps"])


def flat_with_cat(bench: Bench, config: dict, steps: int) -> Iterator[Row]:
    """Each with the best of the settings that were tried for it. Random starts help only if it sees the cheese."""
    hidden = {"max_steps": 1000}, {"history": 1, "remember_when": "ate"}, ["cat", "cell"]
    shown = {"max_steps": 200, "args": {"random_start": True}}, {}, ["cat", "cell", "cheese"]
    for name, (env, memory, inputs) in {"Flat DQN": hidden, "Flat DQN, shown the cheese": shown}.items():
        module = {"network": {"hidden": [256], "shortcut": 0} | memory, "gamma": 0.95, "inputs": inputs}
        trainer = config["stages"][0]["trainer"] | {"max_repeat": 4 if memory else 1}
        stage = {"layer": "main", "steps": steps, "env": env, "trainer": trainer}
        flat = config | {"layers": {"main": {"modules": {"dqn": module}}}, "stages": [stage]}
        yield bench.run(name, flat, env={"args": {"show_cheese": not memory}})


def per_objective(bench: Bench, env_id: str, steps: int, episodes: int) -> Iterator[Row]:
    config = bench.config("search", f"env.id={env_id}", f"eval.episodes={episodes}")
    bench.run("modules", config, stages=[{"layer": "main", "steps": steps}])
    base, search = bench.frozen(config, "modules"), config["stages"][1]
    yield from bench.arbiters(base, "main", steps, search, stakes=20_000)
    stage = {"layer": "main", "kind": "gate", "steps": search["steps"], "args": {"gamma": 0.99}}
    gate = {"main": {"gate": {"kind": "learned", "hidden": [64, 64]}}}
    yield bench.run("Learned gate", base, steps, layers=gate, stages=[stage])
    stage = {"layer": "main", "steps": steps + search["steps"]}
    yield bench.run("Flat DQN", config | {"layers": {"main": {"modules": {"dqn": {}}}}, "stages": [stage]})


def cheese(bench: Bench) -> Iterator[Row]:
    yield bench.run("Learned gate", bench.config("cheese_maze_gate"))


TASKS = {
    "cat": cat,
    "cheese": cheese,
    "resource-gathering": lambda bench: per_objective(bench, "resource-gathering-v0", 60_000, 200),
    "four-room": lambda bench: per_objective(bench, "four-room-v0", 100_000, 1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 205))
    args = parser.parse_args()
    for task in args.tasks:
        rows = defaultdict(list)
        for seed in args.seeds:
            for name, score, steps in TASKS[task](Bench(args.folder / task, seed)):
                rows[name].append((score, steps))
        print(f"\n| {task} | Return | Each seed | Steps |\n|---|---|---|---|")
        for name, found in rows.items():
            scores, steps = np.transpose(found)
            each = " ".join(f"{score:.2f}" for score in scores)
            print(f"| {name} | {scores.mean():.2f} ± {scores.std():.2f} | {each} | {steps.mean():,.0f} |", flush=True)


if __name__ == "__main__":
    main()
