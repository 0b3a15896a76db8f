"""per_objective on a choice of routes whose returns are known, so that every answer can be worked out by hand."""

import json
import shutil
import signal
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import rivals
import slow
from pytest import approx

import hmodrl
from hmodrl.errors import Interrupted
from hmodrl.tradeoffs.blends import BlendsTrainer
from hmodrl.tradeoffs.check import CheckTrainer

QUICK = ["trainer.compile=false", "trainer.learning_rate=0.02", "trainer.replay_ratio=0.05", "trainer.warmup=200"]
QUICK += ["network.hidden=[8]", "trainer.gap=0", "layers.main.blends=4", "log_points=0"]


def train(folder, *keys, env="Routes", experiment="per_objective"):
    config = hmodrl.experiment(experiment, f"env.factory=rivals:{env}", "steps=4000", *QUICK, *keys)
    return hmodrl.train(config, folder, progress_bar=False)


def earned(run, **keys):
    return hmodrl.evaluate(run.folder, keys, trust=True)["vector_return_mean"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("routes"))


@pytest.fixture
def agent(run):
    return hmodrl.load(run.folder, trust=True)


def test_with_no_preference_it_takes_the_compromise_that_neither_objective_would(run):
    assert run.summary["eval"]["vector_return_mean"] == [-3, -3]
    assert run.summary["eval"]["expected"]["mean"] == [-3, -3]


@pytest.mark.parametrize(
    ("preference", "action"), [([1, 0], 0), ([0.5, 0.4], 1), (np.array([1, 9]), 2), ({"toll": 1}, 2), ({0: 9, 1: 1}, 0)]
)
def test_a_preference_holds_from_the_next_step(agent, preference, action):
    _, state = agent.predict(0)
    expected = agent.set_preference(preference)
    assert agent.predict(0, state)[0] == action
    assert expected.mean.tolist() == expected.low.tolist() == list(rivals.Routes.PAYS[action][:2])


def test_eval_takes_a_preference_and_reports_its_utility(run, cli):
    scores = json.loads(cli("eval", run.folder, "preference={time:1,toll:0.1}", "--json", "--trust")[1])
    assert (scores["vector_return_mean"], scores["utility_mean"]) == ([-1, -10], approx(-2))


def test_a_floor_between_two_policies_mixes_them_by_episode(run, agent):
    """A toll of 6.5 is half the episodes at 3 and half at 10."""
    expected = agent.set_preference([1, 0], at_least={"toll": -6.5})
    assert expected.mean == approx([-2, -6.5], abs=1e-3)
    assert list(expected.policies.values()) == approx([0.5, 0.5], abs=1e-3)
    assert earned(run, preference=[1, 0], at_least={1: -6.5}) == approx([-2, -6.5], abs=0.3)

    actions, state = [], None
    for step in range(400):  # episodes of two steps
        action, state = agent.predict(0, state, episode_start=step % 2 == 0)
        actions.append(action)
    assert actions[::2] == actions[1::2] and np.mean(actions) == approx(0.5, abs=0.02)


def test_a_floor_that_cannot_be_met_is_refused_with_the_nearest_which_then_can(agent):
    with pytest.raises(hmodrl.UserError, match=r"nearest that can is \{time: -3.0, toll: -3.0\}"):
        agent.set_preference(None, at_least={0: -2, 1: -2})
    assert agent.predict(0)[0] == 1 and agent.config.at_least is None
    assert agent.set_preference([1, 0], at_least={0: -3, 1: -3}).mean == approx([-3, -3], abs=1e-3)


def test_a_run_whose_floor_cannot_be_met_is_refused_and_kept(tmp_path):
    with pytest.raises(hmodrl.UserError, match=r"\{toll: -1.0\}. The run is saved"):
        train(tmp_path, "at_least={toll:0}")
    assert hmodrl.evaluate(tmp_path, trust=True)["vector_return_mean"] == [-3, -3]


@pytest.mark.parametrize(
    ("preference", "at_least", "message"),
    [
        ([1, 2, 3], None, "give 2 weights"),
        ([1, -1], None, "0 or more"),
        ([0, 0], None, "not all 0"),
        ([1, float("nan")], None, "finite"),
        ({"tol": 1}, None, "toll"),
        ({"toll": 1, 1: 2}, None, "twice"),
        (None, [1, 2], "a floor for each"),
        (None, {2: 0}, "no component 2"),
    ],
)
def test_what_is_no_preference_is_refused(agent, preference, at_least, message):
    with pytest.raises(hmodrl.UserError, match=message):
        agent.set_preference(preference, at_least)


def test_a_saved_agent_keeps_its_preference_and_says_why_it_acts(agent, tmp_path):
    agent.set_preference([1, 0])
    again = hmodrl.load(agent.save(tmp_path / "saved"), trust=True)
    assert again.predict(0)[0] == 0
    assert again.why()["main"].text.startswith("With the preference [1.0, 0.0] from above, only ")


def test_an_objectives_weight_scales_the_preference_and_voids_the_promises(agent):
    agent.set_weight("toll", 9)
    assert agent.predict(0)[0] == 2
    assert np.isnan(agent.set_preference([1, 1]).mean).all()
    with pytest.raises(hmodrl.UserError, match="changed since its check"):
        agent.set_preference([1, 0], at_least={1: -5})


def test_a_typed_connection_takes_the_place_of_the_checked_policies(run):
    keys = {"layers.main.connection.kind": "priority", "layers.main.modules.toll.priority": 1}
    assert earned(run, **keys) == [-10, -1]
    with pytest.raises(hmodrl.UserError, match="no checked policies"):
        earned(run, **keys, preference=[1, 0])


def test_an_added_objective_leaves_the_old_modules_as_they_are(run, tmp_path):
    """Only the fourth route has a view, and it is behind on both the old objectives."""
    new = train(tmp_path, f"layers.main.load={run.folder}/modules/main", "env.args.objectives=3")
    for file in (run.folder / "modules").glob("main/*/weights.safetensors"):
        assert file.read_bytes() == (tmp_path / file.relative_to(run.folder)).read_bytes()
    assert earned(new, preference=[1, 1, 1]) == [-4, -4, 5]
    assert earned(new, preference=[1, 1, 0.1]) == [-3, -3, 0]


def test_blends_find_the_compromise_when_one_reward_is_a_million_times_the_other(tmp_path):
    assert earned(train(tmp_path, "env.args.unit=1e6"), preference=[1, 1e-6]) == [-3, -3e6]


def test_the_interval_and_the_floor_allow_for_noise(tmp_path):
    agent = hmodrl.load(train(tmp_path, "env.args.noise=1").folder, trust=True)
    expected, episodes = agent.set_preference([1, 1]), agent.config.layers["main"].checked.policies[0].episodes
    assert (expected.high - expected.mean) == approx(2 / episodes**0.5, rel=0.35)
    assert (expected.low < -3).all() and (expected.high > -3).all()
    assert agent.set_preference([1, 0], at_least={1: -5}).mean[1] == approx(-5 + 1.7 / episodes**0.5, abs=0.1)


def test_a_known_preference_steers_a_flat_agent_and_a_search(tmp_path):
    flat = ["env.factory=rivals:Routes", "steps=2000", "preference=[1,9]", *QUICK[:5]]
    assert hmodrl.train(hmodrl.experiment("dqn", *flat), tmp_path / "flat").summary["eval"]["utility_mean"] == -19
    with pytest.raises(hmodrl.UserError, match="no checked policies"):
        hmodrl.evaluate(tmp_path / "flat", {"preference": [9, 1]}, trust=True)
    with pytest.raises(hmodrl.UserError, match="at_least needs checked policies"):
        hmodrl.train(hmodrl.experiment("dqn", *flat, "at_least={0:-1}"), tmp_path / "floor")
    search = rivals.config(rivals.Shaft, {"kind": "search", "steps": 300}) | {"preference": [0.1, 1]}
    assert hmodrl.train(search, tmp_path / "search").summary["eval"]["vector_return_mean"] == [1, -1]


class Counted(rivals.Routes):
    taken: ClassVar[list] = []

    def step(self, action):
        self.taken.append(action)
        return super().step(action)


def test_an_agent_learns_on_counts_every_step_and_keeps_a_preference_set_beforehand():
    trainer = {"compile": False, "learning_rate": 0.02, "replay_ratio": 0.05, "warmup": 200}
    agent = hmodrl.Agent(Counted, network={"hidden": [8]}, trainer=trainer)
    agent.set_preference([1, 0], at_least={1: -6.5})
    Counted.taken.clear()
    agent.learn(2000).learn(2000)
    assert 3800 < agent.steps == len(Counted.taken) <= 4000
    assert agent.evaluate()["vector_return_mean"] == approx([-2, -6.5], abs=0.3)
    assert agent.config.layers["main"].modules["blend0"].objective.args["weights"] == [1, 0]


def test_a_budget_too_small_for_one_episode_still_gives_an_agent_and_promises_nothing():
    agent = hmodrl.Agent(lambda: gymnasium.wrappers.TimeLimit(rivals.Weather(), 500), trainer={"compile": False})
    assert np.isnan(agent.learn(300).set_preference([1, 0]).mean).all()
    with pytest.raises(hmodrl.UserError, match="too few episodes"):
        agent.set_preference([1, 0], at_least={1: 0})


@pytest.mark.parametrize(
    ("trainer", "at"),
    slow.after(2, [(BlendsTrainer, 1900), (CheckTrainer, 700), (BlendsTrainer, 900), (CheckTrainer, 100)]),
)
def test_an_interrupted_run_goes_on_to_the_same_policies(run, tmp_path, monkeypatch, trainer, at):
    step = trainer.step

    def interrupting(self):
        step(self)
        if self.steps > at:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(trainer, "step", interrupting)
        train(tmp_path)
    assert hmodrl.load(tmp_path, trust=True).predict(0)[0] in range(4)
    assert hmodrl.resume(tmp_path, trust=True, progress_bar=False).summary["chosen"] == run.summary["chosen"]


@pytest.mark.slow
def test_one_policy_is_exported_and_a_mixture_is_refused(run, tmp_path):
    import onnxruntime

    folder = shutil.copytree(run.folder, tmp_path / "run")
    session = onnxruntime.InferenceSession(hmodrl.export(folder, overrides={"preference": [0, 1]}, trust=True))
    types = {"tensor(int64)": np.int64, "tensor(bool)": bool, "tensor(float)": np.float32}
    inputs = {x.name: np.zeros([1, *x.shape[1:]], types[x.type]) for x in session.get_inputs()}
    assert session.run(["action"], inputs | {"first": np.ones(1, bool)})[0] == [2]
    with pytest.raises(hmodrl.UserError, match="draws a policy for each episode"):
        hmodrl.export(folder, tmp_path / "b.onnx", {"at_least": {0: -2}}, trust=True)


@pytest.mark.slow
def test_the_front_keeps_its_concave_points_and_measures_them(tmp_path):
    """Discounted, the shaft's second and third depths lie below the line from its first to its fourth."""
    keys = ["gamma=1", "stages.1.args.reference=[0,-6]", "eval.episodes=1", "steps=8000"]
    result = train(tmp_path, *keys, env="Shaft", experiment="pareto")
    summary, front = result.summary, [[1, -1], [2, -2], [3, -3], [9, -4], [9.5, -5]]
    assert summary["front"] == summary["plain"]["front"] == front
    assert (summary["hypervolume"], summary["maximum_utility_loss"]) == (approx(24.5), None)
    assert [hmodrl.evaluate(tmp_path, trust=True, point=i)["vector_return_mean"] for i in range(5)] == front
    agent = hmodrl.load(tmp_path, point=1, trust=True)
    assert agent.set_preference([1, 0]).mean.tolist() == [9.5, -5]
    with pytest.raises(hmodrl.UserError, match="only one of them"):
        hmodrl.evaluate(tmp_path, {"preference": [1, 0]}, trust=True, point=1)
