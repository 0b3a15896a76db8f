"""The recipes in trainers/, the example in conf/ and the modules in modules/ do what they say."""

import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import hmodrl

ROOT = Path(__file__).parents[1]


@pytest.fixture
def recipe(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "trainers")
    (tmp_path / "outputs").mkdir()

    def run(name):
        runpy.run_module(name, run_name="__main__", alter_sys=True)
        sys.modules.pop(name, None)
        return capsys.readouterr().out.splitlines()

    return run


@pytest.mark.slow
def test_closing_the_charging_module_empties_the_battery(recipe):
    both, reckless = (json.loads(line.split(": ")[1]) for line in recipe("own_environment"))
    assert both[0] >= 4 and both[1] > -20 and reckless[1] < -60


def test_each_module_learns_the_users_objective(recipe):
    assert recipe("own_objective") == ["left prefers action 0", "right prefers action 1"]


def test_a_users_modules_act_and_a_torch_one_is_saved_frozen(recipe, tmp_path):
    lines = recipe("own_module")
    assert lines[0] == "scripted in control: 500" and len(lines) == 3
    run = next(tmp_path.glob("outputs/own_modules/*"))
    first, second = (hmodrl.load(run, trust=True).action_values(np.ones(4))["torch"] for _ in range(2))
    assert np.array_equal(first, second)


def test_early_stopping_stops_with_a_good_agent(recipe):
    steps, score = map(int, re.findall(r"\d+", recipe("early_stopping")[0]))
    assert steps < 20_000 and score > 60


@pytest.mark.slow
def test_optuna_prunes_trials(recipe):
    assert int(recipe("optuna_search")[0].split()[0]) > 0


@pytest.mark.slow
def test_mlflow_gets_the_curves(recipe, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    run = recipe("mlflow_logging")[-1]
    curve = sys.modules["mlflow"].MlflowClient().get_metric_history(run, "train/main/epsilon")
    assert curve[-1].step == 2000 and curve[0].value > curve[-1].value == 0.05


@pytest.mark.slow
def test_the_worked_example_is_found_and_its_careful_module_matters(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    run = hmodrl.train(hmodrl.experiment("safe_walk", "steps=20000"), tmp_path, progress_bar=False)
    careless = hmodrl.evaluate(run.folder, {"layers.walk.modules.careful.threshold": "closed"})
    assert run.summary["eval"]["return_mean"] > careless["return_mean"] + 0.1


def test_the_shipped_modules_eat_every_cheese(tmp_path):
    loads = [f"layers.{layer}.load={ROOT}/modules/cheese_maze/{layer}" for layer in ("order", "places")]
    summary = hmodrl.train(hmodrl.experiment("cheese_maze", *loads), tmp_path, progress_bar=False).summary
    assert (summary["env_steps"], summary["eval"]["return_mean"]) == (0, 55)
