"""The learned gate, decision values and shared control, against values worked by hand."""

import signal

import numpy as np
import pytest
import rivals
from pytest import approx

import hmodrl
from hmodrl.errors import Interrupted
from hmodrl.hierarchy.rollout import Rollout

FINE_AND_WET = {"obs": np.array([0, 1])}


def trained(config, folder):
    return hmodrl.load(hmodrl.train(config, folder, progress_bar=False).folder, trust=True)


def forecast(obs, state, first):
    return np.eye(2)[obs["obs"]], None


def test_a_gate_learns_the_value_of_each_module_from_the_observation(tmp_path):
    agent = trained(
        rivals.config(rivals.Weather, {"kind": "gate", "steps": 8000, "args": {"gamma": 0.5}}, gate="learned"), tmp_path
    )
    # The best reward averages 0.75, so what follows a step is worth 0.5 · 1.5.
    values = agent.hierarchy["main"].gate.values(np.zeros(2, int), FINE_AND_WET)[:, 0]
    assert values == approx(np.array([[1.75, 1.25], [-0.25, 1.25]]), abs=0.06)
    assert agent.predict(np.array([0, 1]))[0].tolist() == [0, 1]


def test_a_gate_learns_what_the_outputs_above_mean_and_that_a_time_limit_is_no_ending(tmp_path):
    stage = {"kind": "gate", "steps": 8000, "args": {"gamma": 0.5}}
    config = rivals.config(rivals.Weather, stage, gate={"kind": "learned", "inputs": []}, above="top")
    config["layers"]["top"] = {"modules": {"forecast": {"kind": forecast}}, "outputs": ["fine", "wet"]}
    config["env"]["max_steps"] = 1
    values = trained(config, tmp_path).hierarchy["main"].gate.values(np.array([0, 1]), {})[:, 0]
    assert values == approx(np.array([[1.75, 1.25], [-0.25, 1.25]]), abs=0.06)


def test_decision_values_are_discounted_absolute_rewards(tmp_path):
    stage = {"kind": "decision_values", "steps": 8000, "trainer": {"epsilon": 1}}
    config = rivals.config(rivals.Weather, stage, gate="decision_values", connection="decision_values")
    gate = trained(config, tmp_path).hierarchy["main"].gate
    # Under random actions the absolute rewards average 0.5 and 0.25, and γ is 0.5.
    assert gate.networks(FINE_AND_WET, np.zeros(2))[..., 0] == approx(np.array([[1, 0.5]] * 2), abs=0.06)
    assert gate.mean == approx([1, 0.5], abs=0.06)


@pytest.mark.parametrize("kind", ["gate", "decision_values"])
def test_a_stage_for_another_kind_of_gate_says_which_key_to_set(tmp_path, kind):
    with pytest.raises(hmodrl.UserError, match=r"layers\.main\.gate\.kind="):
        trained(rivals.config(rivals.Weather, {"kind": kind}), tmp_path)


@pytest.mark.parametrize(("share", "future"), [(0.5, 0.375), (1, 0.25)])
def test_shared_control_mixes_the_best_action_with_the_one_really_taken(tmp_path, share, future):
    """Staying in pays 0.5 and is taken half the time, so V = (0.5 − 0.25·share) / (1 − γ)."""
    config = rivals.config(rivals.Weather, {"steps": 8000, "trainer": {"epsilon": 1, "shared_control": share}})
    config["layers"]["main"]["modules"] = {"b": {"objective": {"kind": "reward", "component": 1}}}
    config["env"]["max_steps"] = 500
    assert trained(config, tmp_path).action_values(0)["b"] == approx([future, 0.5 + future], abs=0.03)


def test_a_larger_reward_for_one_objective_changes_no_decision(tmp_path):
    def accumulators(scale):
        config = rivals.config(rivals.Weather, {"steps": 2000}, connection={"kind": "abam", "evidence": "regret"})
        config["layers"]["main"]["modules"] = {
            "a": {"objective": {"kind": "reward", "component": 0}},
            "b": {"objective": {"kind": "reward", "component": 1, "scale": scale}},
        }
        agent = trained(config, tmp_path / str(scale))
        agent.predict(np.array([0, 1]))
        return agent.traces["main"].accumulators

    assert accumulators(100) == approx(plain := accumulators(1), abs=1e-3)
    assert plain[0].min() > 0.3  # in fine weather the two do compete


@pytest.mark.parametrize(("gate", "kind"), [("learned", "gate"), ("decision_values", "decision_values")])
def test_an_interrupted_gate_goes_on_to_the_same_weights(tmp_path, monkeypatch, gate, kind):
    config = rivals.config(rivals.Weather, {"kind": kind, "steps": 1200}, gate=gate)
    expected, calls, step = trained(config, tmp_path / "whole").hierarchy["main"].gate.weights, [], Rollout.__next__

    def interrupting(rollout):
        calls.append(1)
        if len(calls) == 68:
            signal.raise_signal(signal.SIGINT)
        return step(rollout)

    monkeypatch.setattr(Rollout, "__next__", interrupting)
    with pytest.raises(Interrupted):
        trained(config, tmp_path / "cut")
    resumed = hmodrl.resume(tmp_path / "cut", trust=True, progress_bar=False)
    np.testing.assert_equal(hmodrl.load(resumed.folder, trust=True).hierarchy["main"].gate.weights, expected)
