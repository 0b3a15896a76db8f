import json
import shutil
import subprocess
import sys

import pytest
import toys

import hmodrl

QUICK = ["steps=64", "eval.episodes=1", "eval.checks=0"]


def test_train_prints_the_score_beside_the_optimum_and_where_to_look(cli, tmp_path):
    (tmp_path / "迷路 (1), new.txt").write_text("\n".join(toys.SMALL_MAZE))
    status, out, _ = cli("train", "env.map=迷路 (1), new.txt", "env.max_steps=100", *QUICK, "hydra.run.dir=結果 [a]")
    assert status == 0 and "(the optimum is 25)" in out and f"tensorboard --logdir '{tmp_path}/結果 [a]'" in out
    (tmp_path / "迷路 (1), new.txt").unlink()  # the run holds its own map
    status, out, _ = cli("eval", "結果 [a]", "--json")
    assert json.loads(out) == json.loads((tmp_path / "結果 [a]/summary.json").read_text())["eval"]


def test_a_run_goes_under_outputs_and_a_sweep_gives_one_folder_each(cli, tmp_path):
    assert cli("train", "experiment=dqn", *QUICK)[0] == cli("train", "-m", "experiment=dqn", *QUICK, "seed=3,4")[0] == 0
    assert len(list(tmp_path.glob("outputs/dqn/*/summary.json"))) == 1
    assert sorted(json.loads(f.read_text())["seed"] for f in tmp_path.glob("outputs/sweep*/*/summary.json")) == [3, 4]


def test_eval_takes_overrides_and_leaves_the_run_as_it_was(cli, maze_run):
    before = toys.snapshot(maze_run.folder)
    status, out, _ = cli("eval", maze_run.folder, "env.max_steps=7", "--json", "eval.episodes=3")
    assert status == 0 and (json.loads(out)["return_mean"], json.loads(out)["episodes"]) == (2, 3)
    assert toys.snapshot(maze_run.folder) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trainer.batchsize=3"], "Did you mean batch_size?"),
        (["+typo=1"], "unknown key 'typo'"),
        (["gamma=1.5"], "gamma=1.5: input should be less than or equal to 1"),
        (["gamma=nan"], "gamma"),
        (["steps=2.5"], "steps=2.5"),
        (["steps=1,2"], "multirun"),
        (["steps"], "steps"),
        (["~network.hidden.0"], "network.hidden.0"),
        (["network.hidden=64"], "a list in [brackets]"),
        (["experiment=chese_maze"], "Did you mean cheese_maze?"),
        (["env.map=['1C2','..']"], "ragged"),
        (["env.map=['1C#2']"], "cannot be reached"),
        (["env.map=missing.txt"], "missing.txt"),
        (["env.order=[1,9]"], "place 9"),
        (["env.id=CartPole-v1"], "targets"),
        (["experiment=dqn", "env.id=Nowhere-v0"], "Nowhere"),
        (["experiment=dqn", "env.id=nopackage:Env-v0"], "nopackage"),
        (["experiment=dqn", "env.args.speed=2"], "speed"),
        (["experiment=dqn", "env.id=FrozenLake-v1", "env.args.map_name=5x5"], "5x5"),
        (["experiment=dqn", "layers.main.modules.dqn.objective.kind=reech"], "Did you mean reach?"),
        (["experiment=dqn", "layers.main.modules.dqn.inputs=[image]"], "no part 'image'"),
        (["experiment=per_objective", "layers.main.modules.reward0.objective.component=5"], "2 components"),
        (["layers.places.modules.plcae1.frozen=true"], "Did you mean place1?"),
        (["layers.palces.decide.every=3"], "Did you mean places?"),
        (["layers.places.modules.place1.load=nowhere"], "not a saved module"),
        (["layers.places.modules.place1.threshold=2"], "from 0 to 1, or closed"),
        (["layers.order.connection.decay=1"], "layers.order.connection.decay=1"),
        (["device=cuda:99"], "GPUs"),
        (["trainer.replay_size=2e9"], "GB"),
    ],
)
def test_a_mistake_gets_a_short_error_before_any_training(cli, tmp_path, arguments, cause):
    status, _, errors = cli("train", *arguments)
    assert status == 1 and cause in errors and len(errors.splitlines()) <= 6
    assert not list(tmp_path.rglob("run.json"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["layers.places.modules.plcae1.weight=2"], "Did you mean place1?"),
        (["+layers.places.modules.new.weight=2"], "never been trained"),
        (["steps=5"], "only matters in training"),
        (["sede=5"], "Did you mean seed?"),
        (["seed"], "key=value"),
        (["env.id=CartPole-v1"], "CartPole"),
    ],
)
def test_a_mistake_in_eval_gets_a_short_error(cli, maze_run, arguments, cause):
    status, _, errors = cli("eval", maze_run.folder, *arguments)
    assert status == 1 and cause in errors


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["list"], ["train", "trainer.typo=1"]])
def test_help_list_and_a_mistyped_key_do_not_import_torch(tmp_path, arguments):
    line = [sys.executable, "-X", "importtime", "-m", "hmodrl", *arguments]
    imported = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "hmodrl.cli.main" in imported and " torch\n" not in imported and "Traceback" not in imported


def test_an_error_in_the_users_own_code_names_its_line(cli):
    status, _, errors = cli(
        "train", "experiment=dqn", "env.factory=toys:Faulty", "env.args={fault:raise,at:3}", "steps=99"
    )
    assert status == 1 and "toys.py, line" in errors and "the simulator broke" in errors and "Traceback" not in errors


def test_list_shows_experiments_environments_and_modules(cli, tmp_path, maze_run):
    shutil.copytree(maze_run.folder / "modules/places/place1", tmp_path / "modules/mine")
    lines = [line.split()[0] for line in cli("list")[1].splitlines() if line]
    assert {"cheese_maze", "hmodrl/CheeseMaze-v0", "modules/mine"} <= set(lines)


def test_a_typed_key_holds_in_every_stage_and_module():
    config = hmodrl.experiment("cheese_maze", "trainer.batch_size=7", "gamma=0.7", "steps=1e6")
    assert (config.steps, config.trainer.batch_size, config.gamma) == (1_000_000, 7, 0.7)
    assert not any("batch_size" in stage.trainer for stage in config.stages)
    assert config.layers["order"].modules["order"].gamma is None


def test_another_kind_drops_the_old_kinds_arguments():
    config = hmodrl.experiment("per_objective", "layers.main.connection.kind=priority")
    assert config.layers["main"].connection.model_dump() == {"kind": "priority"}


def test_a_stage_can_be_removed():
    assert [stage.kind for stage in hmodrl.experiment("search", "~stages.1").stages] == ["dqn"]


def test_train_says_what_a_search_chose(cli):
    short = ("steps=600", "env.id=deep-sea-treasure-v0", "eval.episodes=1", "log_points=0")
    assert 'The search set layers.main.modules: {"reward0": {' in cli("train", "experiment=search", *short)[1]


def test_a_terminal_that_lacks_a_letter_stops_no_command(tmp_path):
    environment = toys.ENVIRONMENT | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-m", "hmodrl", "list"], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0 and b"cheese_maze" in done.stdout
