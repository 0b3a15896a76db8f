"""Periodic evaluation: what it costs, and what it keeps."""

import json

import numpy as np
import pytest
import toys
from toys import Scripted

import hmodrl
from hmodrl.run.selection import Selection


class Switch:
    """A module whose one weight is its action."""

    def __init__(self):
        self.weights = {"action": np.zeros(1, int)}

    def __call__(self, obs, state, first):
        return np.eye(2)[self.weights["action"].repeat(len(first))], None


def kept(pay, actions, objective="reward", seed=0):
    """The action that is kept, of those that the module takes at each check in turn."""
    layer = hmodrl.Layer({"m": {"kind": Switch, "objective": objective}})
    agent = hmodrl.Agent(lambda: Scripted(pay), layer, seed=seed)
    selection, weight = (
        Selection(agent._plan(), {}, True, lambda _: None),
        agent.hierarchy.layers[0].members[0].weights["action"],
    )
    for check, action in enumerate(actions, 1):
        weight[:] = action
        selection.check(5000 * check, 5000 * check)
    selection.keep(5000 * check, 5000 * check)
    return weight.item()


@pytest.mark.parametrize(
    ("objective", "right"),
    [
        ("reward", 0),
        ({"weights": [0.1, 0.9]}, 1),
        ({"component": 1}, 1),
        ({"scale": -1}, 1),
        (lambda transition: (transition.action * 1.0, transition.ended), 1),
    ],
)
def test_the_best_is_chosen_by_what_the_module_is_paid(objective, right):
    for actions in ([0, 1], [1, 0]):
        assert kept(lambda step, action, rng: [[3.0, 0.0], [0.0, 1.0]][action], actions, objective) == right


def test_a_gamble_that_was_lucky_in_its_few_episodes_is_not_kept():
    """About one seed in three sees no crash in forty episodes."""

    def pay(step, action, rng):
        return 1.0 if action == 0 else -100.0 if rng.random() < 0.025 else 2.0

    assert [kept(pay, [1, 1, 0], seed=seed) for seed in range(8)] == [0] * 8


@pytest.mark.parametrize(
    ("env", "steps"),
    [("CartPole-v1", 4000), ("CliffWalking-v1", 2000), ("MountainCar-v0", 300), ("MountainCar-v0", 3000)],
)
def test_by_default_evaluation_takes_fewer_steps_than_training_and_all_are_counted(tmp_path, monkeypatch, env, steps):
    from hmodrl.vector.subenv import SubEnv

    taken, step = [], SubEnv.step
    monkeypatch.setattr(SubEnv, "step", lambda self, action: taken.append(action is not None) or step(self, action))
    typed = [f"env.id={env}", "env.workers=0", f"steps={steps}", "trainer.replay_ratio=0.02", "log_points=0"]
    config = hmodrl.experiment("dqn", *typed)
    config = config.model_copy(update={"eval": config.eval.model_copy(update={"episodes": 1, "max_steps": 5000})})
    summary = hmodrl.train(config, tmp_path, progress_bar=False).summary
    assert summary["choosing_steps"] <= summary["env_steps"]
    assert sum(taken) == summary["env_steps"] + summary["choosing_steps"] + summary["eval"]["length_mean"]
    assert summary["choosing_steps"] or steps == 300


def test_typed_checks_and_episodes_are_played_whatever_they_cost(tmp_path):
    run = toys.train(tmp_path, toys.OneState, steps=80, eval={"checks": 4, "check_episodes": 3})
    assert run.summary["choosing_steps"] == 4 * 3 * 20
    assert len(json.loads((tmp_path / "curves.json").read_text())["curves"]["eval/return"]) == 4


def test_the_bar_shows_the_evaluation_and_the_result_says_what_it_cost_and_kept(cli, monkeypatch):
    from hmodrl.run import training

    make_bar = training.make_bar
    monkeypatch.setattr(
        training, "make_bar", lambda *a, **k: setattr(bar := make_bar(*a, **k), "mininterval", 0) or bar
    )
    _, out, errors = cli(
        "train", "experiment=dqn", "steps=64", "eval.checks=1", "eval.episodes=1", "eval.check_episodes=1"
    )
    assert "evaluating: 1 steps" in errors and "evaluating: 5 steps" in errors
    assert "more steps, and the parameters of step 64 were kept" in out
