import json

import numpy as np
import pytest
import toys

import hmodrl
from hmodrl.envs.rooms import Rooms
from hmodrl.errors import UserError
from hmodrl.rgoal.table import NO_ROUTE
from hmodrl.run.training import Training

RING = ["...#...", "...a...", "...#...", "#d###b#", "...#...", "...c...", "...#..."]
GAMMA = 0.95


class Local:
    """Exact values within 6 of its landmark on the open map. Further away it only walks up."""

    def __init__(self, cell):
        env = Rooms(RING)
        costs = env.distances([cell])[0]
        self.values = -(1 - GAMMA ** (costs[env.successors] - env.rewards)) / (1 - GAMMA)
        self.values[costs > 6] = -19 - 0.01 * np.arange(8)

    def __call__(self, obs, state, first):
        return self.values[obs["cell"]], None


def config(name, *overrides, rows=RING):
    found = hmodrl.experiment(name, "eval.episodes=2", "eval.checks=0", "log_points=0", *overrides).model_dump()
    found["env"]["map"] = rows if found["env"]["id"] == "hmodrl/Rooms-v0" else None
    return found


def planned(*overrides):
    found = config("rooms_deep", *overrides)
    marks = Rooms(RING).landmarks.items()
    modules = {name: {"kind": Local, "args": {"cell": cell}, "inputs": ["cell"]} for name, cell in marks}
    found["layers"]["walk"] = {"above": "plan", "modules": modules}
    found["layers"]["plan"]["modules"]["planner"]["inputs"] = ["cell", "goal", "landmark"]
    return found | {"stages": [{"layer": "plan", "kind": "planner", "steps": 400}]}


def elsewhere(env, trainer, steps, landmarks, goal):
    module = {"kind": "rgoal", "args": {"state": "obs", "landmarks": landmarks, "goal": goal}}
    stages = [{"layer": "walk", "kind": trainer, "steps": steps}]
    evaluation = {"episodes": 200 if "Lake" in env["id"] else 1, "checks": 0, "max_steps": 50}
    return {
        "env": env,
        "layers": {"walk": {"modules": {"m": module}}},
        "stages": stages,
        "eval": evaluation,
        "log_points": 0,
    }


def train(settings, folder):
    return hmodrl.train(settings, folder, progress_bar=False)


def ratios(agent, env):
    """For every connected start and goal, the cost paid over the least possible; infinite if it never arrives."""
    found = []
    for goal, costs in zip(env.goals, env.distances(env.goals), strict=True):
        for start in np.flatnonzero(np.isfinite(costs) & (costs > 0)):
            obs, _ = env.reset(options={"start": env.grid.positions[start], "goal": env.grid.positions[goal]})
            state, paid = None, 0
            for _ in range(80):
                action, state = agent.predict(obs, state)
                obs, reward, arrived, *_ = env.step(action)
                paid -= reward
                if arrived:
                    break
            found.append(paid / costs[start] if arrived else np.inf)
    return np.array(found)


@pytest.fixture(scope="module")
def rooms_run(tmp_path_factory):
    return train(config("rooms", "log_points=4", "eval.checks=2"), tmp_path_factory.mktemp("rooms")).folder


@pytest.fixture(scope="module")
def planner_run(tmp_path_factory):
    return train(planned(), tmp_path_factory.mktemp("planner")).folder


def test_rooms_walks_the_shortest_path_of_every_pair_after_loading(rooms_run):
    assert ratios(hmodrl.load(rooms_run), Rooms(RING)) == pytest.approx(1)
    assert (rooms_run / "plan.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((rooms_run / "curves.json").read_text())["curves"]["modules/walk/rgoal/tried"][-1][1] == 1


def test_a_saved_table_can_be_swapped_in_with_no_training(rooms_run, tmp_path):
    result = train(config("rooms", f"layers.walk.modules.rgoal.load={rooms_run}/modules/walk/rgoal"), tmp_path)
    assert result.summary["env_steps"] == 0
    assert result.summary["eval"] == hmodrl.evaluate(rooms_run)


def test_a_goal_that_is_no_landmark_is_refused(rooms_run, planner_run):
    obs = Rooms(RING).reset(seed=0)[0] | {"goal": 0}
    for run in (rooms_run, planner_run):
        with pytest.raises(UserError, match="The goal 0 is not a landmark"):
            hmodrl.load(run, trust=True).predict(obs)


def test_an_unmarked_map_comes_back_with_its_doors_marked(tmp_path):
    train(config("rooms", rows=["....#....", "....#....", ".........", "....#....", "....#...."]), tmp_path)
    assert (tmp_path / "landmarks.txt").read_text().splitlines()[1:4] == ["....#....", "....*....", "....#...."]


def test_a_table_too_large_for_memory_is_refused_before_training(tmp_path):
    with pytest.raises(UserError, match=r"160,000 × 160,000 × 8 entries needs 1,638.4 GB"):
        train(config("rooms", rows=["." * 400] * 400), tmp_path)


@pytest.mark.parametrize(("trainer", "steps"), [("frugal", 1000), ("rgoal", 20_000)])
@pytest.mark.slow
def test_both_trainers_cross_the_cliff(trainer, steps, tmp_path):
    result = train(elsewhere({"id": "CliffWalking-v1"}, trainer, steps, [24, 35, 47], 47), tmp_path)
    assert result.summary["eval"]["return_mean"] >= (-13 if trainer == "frugal" else -17)  # Sarsa keeps clear


def test_the_frugal_trainer_handles_chance_and_dead_ends(tmp_path):
    result = train(elsewhere({"id": "FrozenLake-v1"}, "frugal", 5000, [15], 15), tmp_path)
    assert result.summary["eval"]["return_mean"] > 0.6  # the best possible is 0.744


def test_a_goal_that_cannot_be_reached_is_named(tmp_path):
    lake = {"id": "FrozenLake-v1", "args": {"desc": ["SFHG"], "is_slippery": False}}
    with pytest.raises(UserError, match="Landmark 3 cannot be reached"):
        train(elsewhere(lake, "frugal", 200, [3], 3), tmp_path)


@pytest.mark.parametrize("trainer", ["frugal", "rgoal"])
def test_masked_actions_never_gain_a_value(trainer, tmp_path):
    train(elsewhere({"id": "Taxi-v4"}, trainer, 300, [0], 0), tmp_path)
    M = hmodrl.load(tmp_path).hierarchy["walk"].members[0].module.table.M[1:, 0, :6]
    taxi = hmodrl.load_env(tmp_path).unwrapped
    allowed = np.array([taxi.action_mask(s) for s in range(1, 500)], bool)
    floor = NO_ROUTE * 1.5 if trainer == "frugal" else -1e9
    met = (floor > M).any(1)
    assert met.sum() > 20
    assert ((floor > M) == ~allowed)[met].all()


def test_advantage_learning_keeps_the_best_value_and_widens_the_gap(tmp_path):
    layers = {"main": {"modules": {"m": {"objective": {"kind": "reward", "component": 1}, "gamma": 0.5}}}}
    run = toys.train(tmp_path, toys.Rivals, layers=layers, trainer={"n_step": 1, "gap": 0.5})
    agent = hmodrl.load(run.folder, trust=True)
    agent.predict(0)
    own, _ = agent.hierarchy["main"].members[0].module({"obs": np.zeros(1, int)}, None, np.ones(1, bool))
    assert own[0] == pytest.approx([2 - 1 / (1 - 0.5), 2], abs=0.05)
    assert agent.traces["main"].values[0, 0] == pytest.approx([1, 2], abs=0.05)
    assert agent.action_values(0)["m"] == pytest.approx([1, 2], abs=0.05)


def test_taxi_earns_the_optimum_over_all_300_starts(tmp_path):
    train(config("taxi", "steps=1200"), tmp_path)
    agent, taxi = hmodrl.load(tmp_path), hmodrl.load_env(tmp_path).unwrapped
    policy, total = agent.predict(np.arange(500))[0], 0
    for s in np.flatnonzero(taxi.initial_state_distrib):
        for _ in range(200):
            _, s, reward, done = taxi.P[s][policy[s]][0]
            total += reward
            if done:
                break
    assert total / 300 == pytest.approx(7.93)


def test_the_planner_joins_modules_that_only_work_nearby(planner_run):
    agent = hmodrl.load(planner_run, trust=True)
    assert ratios(agent, Rooms(RING)) == pytest.approx(1)
    planner = agent.hierarchy["plan"].members[0].module
    assert planner.rewards[0, 1] == pytest.approx(-2 * 2**0.5)
    assert planner.arrivals[0, 2] != 2


@pytest.mark.slow
def test_the_planner_finds_a_way_round_a_closed_door_within_the_episode(planner_run):
    found = ratios(hmodrl.load(planner_run, trust=True), Rooms(RING, closed=["b"]))
    assert np.isfinite(found).all()


def test_measuring_the_legs_again_drops_the_closed_door_from_the_plan(tmp_path):
    train(planned("env.args.closed=[b]"), tmp_path)
    table = hmodrl.load(tmp_path, trust=True).hierarchy["plan"].members[0].module.table
    assert table.M[0, 2].max() == pytest.approx(-4 * 2**0.5, abs=0.02)  # a to c, by way of d
    assert table.M[0, 1].max() <= NO_ROUTE


def test_rooms_deep_learns_from_noisy_positions(tmp_path):
    small = ("env.args.noise=0.2", "steps=4000", "trainer.warmup=200", "trainer.batch_size=64", "trainer.num_envs=8")
    train(config("rooms_deep", *small), tmp_path)
    env = Rooms(RING, noise=0.2)
    env.reset(seed=0)
    found = ratios(hmodrl.load(tmp_path), env)
    assert np.isfinite(found).mean() > 0.95
    assert np.median(found) < 1.15


@pytest.mark.slow
def test_rooms_paper_scales_its_phases_to_the_budget(tmp_path):
    summary = train(config("rooms_paper", "steps=420000"), tmp_path).summary
    assert summary["env_steps"] == 420_000
    assert [len(curve["scores"]) for curve in summary["paper"]] == [25] * 15
    assert (tmp_path / "paper.png").exists()


@pytest.mark.parametrize(
    "make",
    [
        lambda: config("rooms", "steps=200"),
        lambda: config("taxi", "steps=200"),
        lambda: config("rooms_paper", "steps=200") | {"stages": [{"layer": "walk", "kind": "rgoal"}]},
        planned,
    ],
    ids=["frugal", "errands", "rgoal", "planner"],
)
def test_a_resumed_run_ends_with_the_same_table(make, tmp_path, monkeypatch):
    monkeypatch.setattr("hmodrl.rgoal.picture.rooms_of", lambda job: None)
    settings, save = make(), Training._save
    settings["trainer"]["checkpoint_every"] = 25
    train(settings, tmp_path / "whole")

    def crash(self, trainer):
        save(self, trainer)
        if trainer:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Training, "_save", crash)
        train(settings, tmp_path / "cut")
    hmodrl.resume(tmp_path / "cut", trust=True, progress_bar=False)
    whole, cut = (sorted((tmp_path / run).glob("modules/*/*/weights.*")) for run in ("whole", "cut"))
    assert [file.read_bytes() for file in whole] == [file.read_bytes() for file in cut] != []
    assert (
        len({json.loads((tmp_path / run / "summary.json").read_text())["env_steps"] for run in ("whole", "cut")}) == 1
    )
