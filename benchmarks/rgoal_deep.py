"""rooms_deep against the same modules with no planner, and against one DQN with hindsight replay.

python benchmarks/rgoal_deep.py {planner,hindsight,doors} [--map NAME] [--seeds N…] [key=value …]
"""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
from rgoal_pairs import SEEDS, report, train, walk

from hmodrl import settings
from hmodrl.data.collector import Collector
from hmodrl.data.explore import LayerBehaviour
from hmodrl.dqn.trainer import QLearning, layer_collector
from hmodrl.envs.rooms import Rooms
from hmodrl.envs.rooms_maps import generate_rooms
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.run.api import reopen
from hmodrl.vector.batch import Envs

NO_MEMORY_LIMIT = 200  # without noise, a policy with no memory that has not arrived by then is circling
MAPS = {
    "paper": lambda seed: list(Rooms().grid.rows),
    "generated": lambda seed: generate_rooms(3, 4, 5, seed),
    "large": lambda seed: generate_rooms(3, 4, 16),  # 3,085 cells
}


def without_planner(hierarchy, env):
    """The goal's own module always acts."""
    layer = hierarchy.layers[-1]
    cells = np.array([env.landmarks[name] for name in layer.names])
    return Hierarchy([replace(layer, gate=lambda _, obs: np.where(obs["goal"][:, None] == cells, 0.0, np.inf))])


def to_goal(transition):
    return transition.reward[:, 0], transition.next_obs["landmark"] == transition.obs["goal"]


class EveryGoal(Collector):
    """Stores every step once for each landmark as its goal: the same information that the modules get."""

    def __init__(self, usual, job):
        self.goals = np.array([target["landmark"] for target in job.task.targets.values()])
        room = job.settings.model_copy(update={"replay_size": 2 * job.steps * len(self.goals)})
        super().__init__(usual.stacks, job.task.spaces, job.envs * len(self.goals), room)

    def copies(self, value):
        if isinstance(value, dict):
            return {k: np.tile(self.goals, len(x)) if k == "goal" else self.copies(x) for k, x in value.items()}
        return value.repeat(len(self.goals), 0) if isinstance(value, np.ndarray) else value

    def add(self, transition, decision):
        super().add(*(x._make(map(self.copies, x)) for x in (transition._replace(infos=()), decision)))


class Hindsight(QLearning):
    def __init__(self, job):
        (usual, banks), rng = layer_collector(job), np.random.default_rng(job.seed)
        behaviour = LayerBehaviour(job, Envs(job.task, job.envs, job.seed), banks, rng)
        super().__init__(job, EveryGoal(usual, job), behaviour, rng)


def hindsight(config):
    module = {"objective": to_goal, "ends_with_episode": False, "inputs": ["goal", "position"]}
    layer = settings.Layer(modules={"all": module})
    stage = config.stages[0].model_copy(update={"kind": "__main__:Hindsight"})
    return config.model_copy(update={"layers": {"walk": layer}, "stages": [stage]})


def compare(maps, overrides):
    planned, unplanned = [], []
    for seed, rows in maps.items():
        with tempfile.TemporaryDirectory() as run:
            hierarchy, summary = train("rooms_deep", f"seed={seed}", *overrides, rows=rows, folder=run)
            env = Rooms(rows, **reopen(run).config.env.args)
        planned.append((summary["env_steps"], *walk(hierarchy, env)))
        limit = 1000 if env.noise else NO_MEMORY_LIMIT
        unplanned.append((summary["stages"][0]["env_steps"], *walk(without_planner(hierarchy, env), env, limit)))
    report("planner", planned)
    report("no planner", unplanned)


def baseline(maps, overrides):
    tuned = ["network.hidden=[256,256]", "trainer.batch_size=512", "trainer.learning_rate=0.0015"]
    results = []
    for seed, rows in maps.items():
        hierarchy, summary = train("rooms_deep", f"seed={seed}", *tuned, *overrides, rows=rows, changes=hindsight)
        results.append((summary["env_steps"], *walk(hierarchy, Rooms(rows), NO_MEMORY_LIMIT)))
    report("hindsight", results)


def doors(maps, overrides):
    """Close each landmark in turn. Steps are those taken after it closed."""
    results = {"no planner": [], "planner, no new steps": [], "planner, legs measured again": []}
    for seed, rows in maps.items():
        with tempfile.TemporaryDirectory() as run:
            hierarchy, _ = train("rooms_deep", f"seed={seed}", *overrides, rows=rows, folder=run)
            for door in Rooms(rows).landmarks:
                env = Rooms(rows, closed=[door])
                frozen = (f"seed={seed}", f"env.args.closed=[{door}]", f"layers.walk.load={run}/modules/walk")
                again, summary = train("rooms_deep", *frozen, rows=rows)
                found = (
                    (0, *walk(without_planner(hierarchy, env), env, NO_MEMORY_LIMIT)),
                    (0, *walk(hierarchy, env)),
                    (summary["env_steps"], *walk(again, env)),
                )
                for rows_so_far, row in zip(results.values(), found, strict=True):
                    rows_so_far.append(row)
    for label, found in results.items():
        report(label, found)


if __name__ == "__main__":
    parts = {"planner": compare, "hindsight": baseline, "doors": doors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--map", choices=MAPS, default="paper")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    args = parser.parse_intermixed_args()
    parts[args.part]({seed: MAPS[args.map](seed) for seed in args.seeds}, args.overrides)
