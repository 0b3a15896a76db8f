"""Opening saved runs and modules: one's own, damaged ones, and a stranger's."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import hmodrl
from hmodrl import UserError, settings
from hmodrl.hierarchy.actor import Actor
from hmodrl.run.folder import save_config, save_hierarchy
from hmodrl.run.plan import make_plan

PLACE1 = "modules/places/place1"


@pytest.fixture
def run(maze_run, tmp_path):
    return Path(shutil.copytree(maze_run.folder, tmp_path / "copy"))


def edit(file, path, value):
    data = node = json.loads(file.read_text())
    *parents, last = path.split(".")
    for key in parents:
        node = node[key]
    node[last] = value
    file.write_text(json.dumps(data))


@given(
    name=st.text(min_size=1, max_size=8).filter(lambda name: name.isprintable()),
    space=st.sampled_from(list(toys.SPACES)),
    hidden=st.lists(st.integers(1, 5), max_size=2),
    dueling=st.booleans(),
    history=st.integers(1, 3),
)
def test_any_module_gives_the_same_values_after_saving(tmp_path_factory, name, space, hidden, dueling, history):
    network = {"hidden": hidden, "dueling": dueling, "history": history}
    layers = {name: {"modules": {name: {}}}}
    config = toys.config(toys.Echo, env={"args": {"space": space}}, network=network, layers=layers)
    plan, folder = make_plan(settings.parse(settings.Config, config), True), tmp_path_factory.mktemp("run")
    save_hierarchy(folder, plan.hierarchy)
    save_config(folder, plan.config, plan.task.spaces)
    obs = toys.SPACES[space][1](1)
    before = Actor(plan.hierarchy, plan.task.spaces).action_values(obs)[name]
    assert before.any() and np.array_equal(hmodrl.load(folder, trust=True).action_values(obs)[name], before)
    assert len(list(folder.glob("modules/*/*/module.json"))) == 1


def test_swapping_in_a_module_from_another_run_keeps_the_score(maze_run, tmp_path):
    config = hmodrl.experiment("cheese_maze", f"env.map={toys.SMALL_MAZE}", "steps=3000", "seed=1", "eval.checks=0")
    other = hmodrl.train(config, tmp_path, progress_bar=False).folder
    before = toys.snapshot(maze_run.folder) | toys.snapshot(other)
    assert (other / PLACE1 / "weights.safetensors").read_bytes() not in toys.weights(maze_run.folder).values()
    assert (
        hmodrl.evaluate(maze_run.folder, {"layers.places.modules.place1.load": str(other / PLACE1)})["return_mean"]
        == 25
    )
    assert toys.snapshot(maze_run.folder) | toys.snapshot(other) == before


def test_a_bad_module_harms_only_its_own_objective(maze_run):
    swap = {"layers.places.modules.place3.load": str(maze_run.folder / "modules/places/centre")}
    assert hmodrl.evaluate(maze_run.folder, swap)["return_mean"] == 2  # places 1 and 2, and never 3
    cells = {"cell": np.arange(13), "ate": np.zeros(13, int)}
    good, bad = (hmodrl.load(maze_run.folder, overrides=o).action_values(cells) for o in (None, swap))
    assert [name for name in good if not np.array_equal(good[name], bad[name])] == ["place3"]


def test_a_module_can_be_removed_or_added(maze_run):
    assert hmodrl.evaluate(maze_run.folder, {"layers.places.modules.place3": None})["return_mean"] == 2
    extra = {"+layers.places.modules.extra.load": str(maze_run.folder / PLACE1)}
    agent = hmodrl.load(maze_run.folder, overrides=extra)
    assert "extra" in agent.action_values({"cell": 0, "ate": 0})


def test_a_module_that_does_not_fit_is_refused_with_both_spaces(maze_run):
    config = hmodrl.experiment("dqn", f"layers.main.modules.dqn.load={maze_run.folder / PLACE1}")
    with pytest.raises(UserError, match=r"(?s)cell: classes 0…12.*actions 0…3.*obs: numbers\[4\].*actions 0…1"):
        hmodrl.train(config)


def test_a_loaded_module_learns_on_only_if_it_is_unfrozen(tmp_path):
    first = toys.train(tmp_path / "first", "CartPole-v1", steps=400).folder
    for frozen in (None, False):
        module = {"load": str(first / "modules/main/dqn"), "frozen": frozen}
        run = toys.train(
            tmp_path / str(frozen),
            "CartPole-v1",
            steps=None if frozen is None else 400,
            layers={"main": {"modules": {"dqn": module}}},
        )
        assert (toys.weights(run.folder) == toys.weights(first)) == (frozen is None)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: (m / "weights.safetensors").write_bytes((m / "weights.safetensors").read_bytes()[:-9]), "damaged"),
        (lambda m: shutil.copy(m / "../../order/order/weights.safetensors", m), "does not match"),
        (lambda m: (m / "weights.safetensors").unlink(), "missing"),
        (lambda m: (m / "module.json").write_text("{"), "damaged"),
        (lambda m: edit(m / "module.json", "format", 3), "Upgrade hmodrl"),
        (lambda m: edit(m / "../../../run.json", "format", 3), "Upgrade hmodrl"),
        (lambda m: edit(m / "module.json", "network.hidden", [16384] * 9), "past the limit"),
    ],
)
def test_a_damaged_run_is_refused_with_the_cause(run, damage, cause):
    damage(run / PLACE1)
    with pytest.raises(UserError, match=cause):
        hmodrl.load(run)


@pytest.mark.parametrize(
    ("file", "path", "value"),
    [
        ("run.json", "config.env.id", "stranger:Env-v0"),
        ("run.json", "config.env.factory", "stranger:make"),
        ("run.json", "config.env.wrappers", ["stranger:Wrapper"]),
        ("run.json", "config.env.wrappers", [{"kind": "gymnasium.wrappers:RecordVideo", "video_folder": "elsewhere"}]),
        ("run.json", "config.env.map", "somewhere/private.txt"),
        ("run.json", "config.layers.places.gate", "stranger:gate"),
        ("run.json", "config.layers.places.load", "somewhere"),
        ("run.json", "config.stages", [{"layer": "order", "env": {"wrappers": ["stranger:Wrapper"]}}]),
        (f"{PLACE1}/module.json", "kind", "stranger:Module"),
        (f"{PLACE1}/module.json", "objective", "stranger:objective"),
    ],
)
def test_a_strangers_code_and_files_need_trust(run, tmp_path, monkeypatch, file, path, value):
    (tmp_path / "stranger.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    edit(run / file, path, value)
    (run / "summary.json").unlink()
    for opener in (hmodrl.load, hmodrl.evaluate, hmodrl.resume):
        with pytest.raises(UserError, match="--trust"):
            opener(run)
    assert "stranger" not in sys.modules


def test_an_interpolation_in_a_saved_run_stays_text(run):
    edit(run / "run.json", "config.env.id", "${oc.env-HOME}")
    with pytest.raises(UserError, match=r"\$\{oc\.env-HOME\}"):
        hmodrl.evaluate(run)


def test_a_link_out_of_the_run_is_refused(run, tmp_path):
    (run / PLACE1).rename(tmp_path / "outside")
    (run / PLACE1).symlink_to(tmp_path / "outside")
    with pytest.raises(UserError, match="outside"):
        hmodrl.load(run)
