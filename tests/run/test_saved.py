"""Opening saved runs and modules: one's own, damaged ones, and a stranger's."""

import json
import pickle
import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import hmodrl
from hmodrl import UserError, schema, settings
from hmodrl.cli.user_configs import BUILT_IN
from hmodrl.hierarchy.actor import Actor
from hmodrl.io.trust import require_harmless
from hmodrl.run.folder import save_config, save_hierarchy
from hmodrl.run.plan import make_plan, stage_env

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
    plan, folder = make_plan(schema.parse(settings.Config, config), True), tmp_path_factory.mktemp("run")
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


@pytest.mark.parametrize(
    "env",
    [
        {"id": "mo-highway-fast-v0", "args": {"config": {"other_vehicles_type": "stranger.Car"}}},
        {"id": "minecart-v0", "args": {"config": ["stranger"]}},
        {"id": "GymV26Environment-v0", "args": {"env_id": "stranger"}},
        {"id": "Hopper-v5"},
        {"id": "CartPole-v1", "args": {"render_mode": "human"}},
        {"id": "FrozenLake-v1", "args": {"map_name": "stranger.py"}},
        {"id": "MiniGrid-Empty-5x5-v0", "args": {"size": 10_000}},
        {"id": "MiniGrid-Empty-5x5-v0", "args": {"size": {"$array": 10_000, "dtype": "int64"}}},
        {"id": "fruit-tree-v0", "args": {"depth": 40}},
        {"id": "CartPole-v1", "wrappers": [{"kind": "gymnasium.wrappers:FrameStackObservation", "stack_size": 16}] * 8},
        {"id": "CartPole-v1", "wrappers": [{"kind": "gymnasium.wrappers:ResizeObservation", "shape": [9999, 9999]}]},
    ],
    ids=str,
)
def test_without_trust_only_listed_environments_and_arguments_are_made(run, monkeypatch, env):
    monkeypatch.setattr("gymnasium.make", lambda *_, **__: pytest.fail("it was made"))
    (run / "summary.json").unlink()
    saved = (run / "run.json").read_text()
    edit(run / "run.json", "config.env", env)
    for opener in (
        hmodrl.evaluate,
        hmodrl.resume,
        hmodrl.load_env,
        hmodrl.trace,
        lambda run: hmodrl.load(run).learn(9),
    ):
        with pytest.raises(UserError, match="--trust"):
            opener(run)
    (run / "run.json").write_text(saved)
    edit(run / "run.json", "config.stages", [{"layer": "order", "env": env | {"map": None}}])
    with pytest.raises(UserError, match="--trust"):
        hmodrl.resume(run)


@pytest.mark.parametrize("name", sorted(file.stem for file in BUILT_IN.glob("experiment/*.yaml")))
def test_every_built_in_experiments_environments_are_on_the_list(name):
    config = hmodrl.experiment(name)
    for env in [config.env, *(stage_env(stage, config.env) for stage in config.stages or ())]:
        require_harmless(env, name)
        with pytest.raises(UserError, match="unheard_of"):
            require_harmless(env.model_copy(update={"args": env.args | {"unheard_of": 1}}), name)


@pytest.mark.parametrize("shape", [[16_000, 16_000], [4000, 500]])
def test_a_description_far_larger_than_its_weights_is_refused_before_memory_is_taken(tmp_path, shape):
    toys.train(tmp_path, "CartPole-v1", steps=8)
    for file in (tmp_path / "run.json", tmp_path / "modules/main/dqn/module.json"):
        edit(file, "spaces.parts.obs.shape", shape)
    tracemalloc.start()
    with pytest.raises(UserError, match=r"past the limit|does not match"):
        hmodrl.load(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_pickle_in_a_strangers_run_is_not_opened(tmp_path):
    class Bomb:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    run = toys.agent(toys.Bit(), hmodrl.Layer({"m": hmodrl.DQN(lambda t: (t.reward[:, 0], t.ended))})).save(
        tmp_path / "run"
    )
    for file in run.rglob("*.pickle"):
        file.write_bytes(pickle.dumps(Bomb()))
    (run / "summary.json").unlink()
    hmodrl.load(run).predict(0), hmodrl.report(run), hmodrl.load(run).save(tmp_path / "copy")
    for opener in (hmodrl.evaluate, hmodrl.resume):
        with pytest.raises(UserError, match="--trust"):
            opener(run)
    assert not (tmp_path / "opened").exists()


def test_a_script_that_trains_is_never_imported(run, tmp_path, monkeypatch):
    """As format 1 named the environment of a script with no main guard."""
    (tmp_path / "unguarded.py").write_text("import hmodrl\nopen('ran', 'w')\ndef main(): hmodrl.train({})\nmain()\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    edit(run / "run.json", "config.env", {"factory": "unguarded:Mine"})
    with pytest.raises(UserError, match="__main__"):
        hmodrl.evaluate(run, trust=True)
    assert not (tmp_path / "ran").exists()
