import json

import numpy as np
import pytest
import toys
from toys import SMALL_MAZE

import hmodrl
from hmodrl import UserError
from hmodrl.cli.user_configs import BUILT_IN
from hmodrl.run import selection
from hmodrl.run.folder import claimed
from hmodrl.run.plan import share_out


@pytest.mark.parametrize("objective", [{"component": 0}, "reward"])
def test_a_stages_environment_may_have_fewer_reward_components_than_the_runs(tmp_path, objective):
    layers = {"main": {"modules": {"dqn": {"objective": objective}}}}
    stages = [{"layer": "main", "env": {"factory": toys.OneState}}]
    run = toys.train(tmp_path, toys.Rivals, steps=400, layers=layers, stages=stages)
    assert hmodrl.load(run.folder, trust=True).action_values(0)["dqn"] == pytest.approx([10, 10], rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(file.stem for file in BUILT_IN.glob("experiment/*.yaml")))
def test_every_built_in_experiment_trains_through_all_its_stages(tmp_path, name):
    if name == "lunar_lander":
        pytest.importorskip("Box2D")
    small = ["env.num_envs=2", "trainer.replay_size=500", "eval.max_steps=5", "steps=40"] if name == "atari" else []
    config = hmodrl.experiment(name, *small or ["steps=1000"], "eval.episodes=1")
    summary = hmodrl.train(config, tmp_path, progress_bar=False).summary
    assert summary["env_steps"] > 0 and len(summary["stages"]) == len(config.stages or config.layers)


def test_the_hierarchy_eats_every_hidden_cheese_it_can(maze_run):
    """From C the first cheese is 3 steps away, and then a round of three takes 4 + 6 + 2 steps."""
    assert maze_run.summary["eval"]["return_mean"] == maze_run.summary["eval"]["optimum"] == 25
    assert maze_run.summary["env_steps"] == sum(stage["env_steps"] for stage in maze_run.summary["stages"]) <= 6000


def test_place_values_are_discounted_distances(maze_run):
    values = hmodrl.load(maze_run.folder).action_values({"cell": 6, "ate": 0})  # at C
    assert values["place1"].max() == pytest.approx(-(1 + 0.99 + 0.99**2), abs=0.05)


def test_a_new_order_with_revisits_trains_only_the_upper_module(maze_run, tmp_path):
    changes = ["env.order=[1,2,1,3]", f"layers.places.load={maze_run.folder}/modules/places", "steps=3000"]
    run = hmodrl.train(
        hmodrl.experiment("cheese_maze", f"env.map={SMALL_MAZE}", "env.max_steps=100", *changes), tmp_path
    )
    assert [stage["layer"] for stage in run.summary["stages"]] == ["order"]
    assert run.summary["eval"]["return_mean"] == run.summary["eval"]["optimum"]
    old, new = toys.weights(maze_run.folder), toys.weights(run.folder)
    assert {name for name in old if old[name] != new[name]} == {"modules/order/order/weights.safetensors"}


def test_the_papers_hierarchy_eats_once_in_two_periods(tmp_path):
    changes = ["env.map=['1.C.2','##.##','##3##']", "env.max_steps=200", "steps=6000"]
    assert hmodrl.train(hmodrl.experiment("cheese_maze_paper", *changes), tmp_path).summary["eval"]["return_mean"] == 5


def test_the_best_weights_are_kept_and_the_latest_among_equals(tmp_path, monkeypatch):
    seen, evaluate = [], selection.evaluate

    def scripted(hierarchy, task, episodes, seed, *rest):
        scores = evaluate(hierarchy, task, episodes, seed, *rest)
        seen.append(hierarchy.layers[0].members[0].weights["bias1"].copy())
        scores.returns[:] = [1, 5, 5, 2][len(seen) - 1]
        return scores

    monkeypatch.setattr(selection, "evaluate", scripted)
    run = toys.train(
        tmp_path, "CartPole-v1", steps=800, eval={"checks": 4, "check_episodes": 2}, trainer={"keep_best": True}
    )
    kept = hmodrl.load(tmp_path).hierarchy.layers[0].members[0].weights["bias1"]
    assert [np.array_equal(kept, bias) for bias in seen] == [False, False, True, False]
    assert run.summary["kept_step"] == 600


def test_the_first_reward_is_undiscounted(tmp_path):
    run = toys.train(tmp_path, toys.Counter, env={"args": {"length": 3}}, steps=8)
    assert run.summary["eval"]["discounted_return_mean"] == pytest.approx(1 + 0.9 * 2 + 0.81 * 3)


def test_an_episode_that_never_ends_stops_at_the_cap_and_says_so(tmp_path, cli):
    run = toys.train(tmp_path / "run", toys.OneState, steps=8)
    assert (run.summary["eval"]["return_mean"], run.summary["eval"]["capped_episodes"]) == (20, 20)
    assert "20 episodes never ended" in cli("eval", run.folder, "--trust")[1]


def test_a_vector_reward_is_reported_by_component(tmp_path):
    layers = {"main": {"modules": {"m": {"kind": toys.constant, "args": {"values": [0, 1]}}}}}
    assert toys.train(tmp_path, toys.Rivals, layers=layers).summary["eval"]["vector_return_mean"] == [0, 20]


def test_each_module_logs_its_loss_value_and_success(maze_run):
    curves = json.loads((maze_run.folder / "curves.json").read_text())["curves"]
    losses = [loss for _, loss in curves["modules/places/place1/loss"]]
    assert 0 < losses[-1] < min(losses[0] / 2, 1.5e-3)
    assert -6 < curves["modules/places/place1/value"][-1][1] < -1
    assert 0.5 < curves["modules/places/place1/success"][-1][1] <= 1
    assert curves["eval/return"][-1][1] == 25


def test_a_folder_that_holds_a_run_is_never_overwritten(maze_run):
    before = toys.snapshot(maze_run.folder)
    with pytest.raises(UserError, match="already holds a run"):
        toys.train(maze_run.folder, "CartPole-v1")
    assert toys.snapshot(maze_run.folder) == before


def test_runs_started_in_one_second_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with claimed(None, "run") as first, claimed(None, "run") as second, claimed(None, "run") as third:
        assert len({first, second, third}) == 3
        with pytest.raises(UserError, match="another process"), claimed(first, "run"):
            pass


@pytest.mark.parametrize(
    ("budget", "steps"), [(1000, [100, 900]), (2000, [200, 1800]), (550, [100, 450]), (150, [15, 135]), (5, [1, 4])]
)
def test_a_smaller_budget_spares_a_short_stage_while_it_can(budget, steps):
    assert share_out(budget, wanted=[100, 900], floors=[100, 1]) == steps
