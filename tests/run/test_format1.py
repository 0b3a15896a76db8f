"""Runs saved in format 1, which every release must open. Never save these fixtures again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import toys

import hmodrl

ROOT = Path(__file__).parents[2]

KINDS = ROOT / "tests/fixtures/format1_kinds.zip"  # a finished and an interrupted run of each module, gate and trainer


@pytest.fixture(params=sorted({name.split("/")[0] for name in zipfile.ZipFile(KINDS).namelist()}))
def kind(request, tmp_path):
    with zipfile.ZipFile(KINDS) as file:
        file.extractall(tmp_path, [name for name in file.namelist() if name.startswith(f"{request.param}/")])
    return tmp_path / request.param


def test_each_kind_acts_and_scores_as_it_did(kind):
    """acted.json has what format 1's own code did in the episode of seed 1."""
    agent, env, acted = (
        hmodrl.load(kind / "finished"),
        hmodrl.load_env(kind / "finished"),
        json.loads((kind / "acted.json").read_text()),
    )
    (obs, info), state = env.reset(seed=1), None
    for action, value in zip(acted["actions"], acted["best_values"], strict=True):
        chosen, state = agent.predict(obs, state, info=info)
        assert (chosen, list(agent.traces.values())[-1].values.max()) == (action, pytest.approx(value, rel=1e-4))
        obs, *_, info = env.step(action)
    saved, now = json.loads((kind / "finished/summary.json").read_text())["eval"], hmodrl.evaluate(kind / "finished")
    assert [now[key] for key in ("return_mean", "length_mean")] == pytest.approx(
        [saved["return_mean"], saved["length_mean"]]
    )


def test_each_kind_resumes_to_its_end(kind):
    whole = json.loads((kind / "finished/summary.json").read_text())
    resumed = hmodrl.resume(kind / "interrupted", progress_bar=False).summary
    counts = [
        [(stage["kind"], stage["updates"]) for stage in run["stages"] if stage["kind"] != "planner"]
        for run in (whole, resumed)
    ]
    assert counts[0] == counts[1] and resumed["env_steps"] == pytest.approx(
        whole["env_steps"], rel=0.05
    )  # a search ends unevenly
    assert hmodrl.evaluate(kind / "interrupted") == resumed["eval"]


@pytest.fixture
def runs(tmp_path):
    return Path(shutil.copytree(ROOT / "tests/fixtures/format1", tmp_path / "runs"))


def test_a_finished_run_keeps_its_values_and_its_score(runs):
    values = hmodrl.load(runs / "finished").action_values({"cell": 0, "ate": 0})
    assert values["place2"].max() == pytest.approx(-(1 - 0.99**4) / 0.01, abs=1e-3)  # four steps away
    assert hmodrl.evaluate(runs / "finished")["return_mean"] == 25


def test_an_interrupted_run_goes_on(runs):
    summary = hmodrl.resume(runs / "interrupted", progress_bar=False).summary
    assert (summary["env_steps"], summary["updates"], summary["eval"]["return_mean"]) == (5988, 480, 25)


def test_both_get_a_report(runs):
    for run in ("finished", "interrupted"):
        (runs / run).rename(runs / f"old_{run}")
    page = Path(hmodrl.report(runs, output=runs.parent / "report.html")).read_text()
    assert "old_finished" in page and "old_interrupted" in page


def test_the_shipped_cartpole_module_balances(tmp_path):
    layers = {"main": {"load": str(ROOT / "modules/cartpole/main")}}
    assert toys.train(tmp_path, "CartPole-v1", steps=None, layers=layers).summary["eval"]["return_mean"] >= 475


def test_a_module_saved_before_layer_norm_keeps_its_values_in_an_experiment_that_has_it(tmp_path):
    old = hmodrl.Agent("CartPole-v1", network={"layer_norm": False}).learn(64)
    folder = old.save(tmp_path / "old") / "modules/main/dqn"
    description = json.loads((folder / "module.json").read_text())
    del description["network"]["layer_norm"]
    (folder / "module.json").write_text(json.dumps(description))
    config = hmodrl.experiment("dqn", f"layers.main.modules.dqn.load={folder}", "eval.episodes=1")
    new, obs = hmodrl.load(hmodrl.train(config, tmp_path / "new", progress_bar=False).folder), np.float32([0, 1, 0, 1])
    assert new.action_values(obs)["dqn"].tolist() == old.action_values(obs)["dqn"].tolist() != [0, 0]
