"""Training on toys ends at the values worked out by hand."""

import numpy as np
import pytest
import toys

import hmodrl
from hmodrl import UserError


def values(run, obs):
    return hmodrl.load(run.folder, trust=True).action_values(obs)


@pytest.mark.parametrize(
    "trainer",
    [{"n_step": 1}, {"n_step": 3}, {"prioritized": 0.6}, {"target_every": 1, "target_rate": 0.3, "double": False}],
)
def test_a_time_limit_is_not_an_ending(tmp_path, trainer):
    run = toys.train(tmp_path, toys.OneState, env={"max_steps": 5}, trainer=trainer)
    assert values(run, 0)["dqn"] == pytest.approx([10, 10], abs=0.1)


@pytest.mark.parametrize(("per", "right"), [("step", 10), ("decision", 20)])
def test_a_time_limit_is_not_an_ending_for_an_upper_layer(tmp_path, per, right):
    lower = {"above": "top", "modules": {"only": {"kind": toys.constant, "args": {"values": [1, 0]}}}}
    layers = {"top": {"modules": {"dqn": {}}, "decide": {"every": 2}}, "low": lower}
    limit = 5 if per == "step" else 4
    run = toys.train(tmp_path, toys.OneState, env={"max_steps": limit}, layers=layers, trainer={"discount_per": per})
    agent = hmodrl.load(run.folder, trust=True)
    agent.predict(0)
    assert agent.traces["top"].values.item() == pytest.approx(right, rel=0.02)


@pytest.mark.parametrize(("decay", "right"), [(None, 0.9), (0.6, 0.9 * (0.4 * 1 + 0.6 * 0.5))])
def test_a_lambda_return_mixes_the_best_next_action_with_those_taken(decay, right):
    """Actions are random, and the second of two steps pays its action."""
    env = toys.Scripted(lambda step, action, _: float(step * action), 2)
    trainer = {"trace_decay": decay, "epsilon": 1, "max_repeat": 1, "batch_size": 256}
    assert toys.agent(env, trainer=trainer).learn(2000).action_values(0)["dqn"] == pytest.approx([right] * 2, abs=0.04)


def test_a_lambda_return_of_one_step_is_refused():
    with pytest.raises(UserError, match="n_step above 1"):
        toys.agent(toys.Bit, trainer={"trace_decay": 0.5, "n_step": 1})


def test_a_termination_is_an_ending(tmp_path):
    run = toys.train(tmp_path, toys.Cue, network={"history": 3}, trainer={"n_step": 1})
    assert values(run, 0)["dqn"] == pytest.approx([0.81, 0.81], abs=0.03)


@pytest.mark.parametrize("gap", [0, 0.5])
def test_each_module_learns_its_own_values_while_a_rival_acts(tmp_path, gap):
    """With uncut 3-step returns, the rival's actions would pull every value down."""
    layers = {"main": {"module_per": "reward", "modules": {"reward1": {"gamma": 0.5}}}}
    trainer = {"n_step": 3, "turn_steps": 3, "gap": gap}
    found = values(toys.train(tmp_path, toys.Rivals, layers=layers, trainer=trainer), 0)
    assert found["reward0"] == pytest.approx([10, 9], abs=0.15)
    assert found["reward1"] == pytest.approx([1, 2], abs=0.05)


def test_modules_of_different_shapes_share_a_layer(tmp_path):
    modules = {
        "a": {"objective": {"kind": "reward", "weights": [0, 300]}, "gamma": 0.5},
        "b": {"objective": {"kind": "reward", "component": 0}, "gamma": 0, "network": {"hidden": [8, 8]}},
        "c": {"objective": {"kind": "reward", "scale": -1}, "gamma": 0.5},
    }
    found = values(toys.train(tmp_path, toys.Rivals, layers={"main": {"modules": modules}}), 0)
    assert np.array([found["a"] / 300, found["b"], found["c"]]) == pytest.approx(
        np.array([[1, 2], [1, 0], [-2, -2]]), abs=0.05
    )


def test_dying_is_no_way_to_save_step_costs(tmp_path):
    never = {"objective": {"kind": "event", "key": "won", "step_reward": -1}}
    run = toys.train(
        tmp_path, toys.Echo, env={"args": {"space": "shifted"}}, layers={"main": {"modules": {"m": never}}}
    )
    assert values(run, 0)["m"] == pytest.approx([-10] * 3, abs=0.1)


@pytest.mark.parametrize("space", toys.SPACES)
def test_every_standard_space_is_learned_with_actions_from_minus_one(tmp_path, space):
    run = toys.train(tmp_path, toys.Echo, env={"args": {"space": space}}, steps=800, trainer={"learning_rate": 0.01})
    agent, show = hmodrl.load(run.folder, trust=True), toys.SPACES[space][1]
    assert [agent.predict(show(number))[0] for number in range(3)] == [-1, 0, 1]


@pytest.mark.parametrize(
    ("network", "solved"), [({}, False), ({"history": 3}, True), ({"recurrent": 8, "dueling": False}, True)]
)
def test_only_a_network_with_memory_recalls_the_cue(tmp_path, network, solved):
    run = toys.train(tmp_path, toys.Cue, network=network, trainer={"unroll": 3})
    assert (run.summary["eval"]["return_mean"] == 1) == solved


def test_masks_hold_in_exploration_in_the_greedy_choice_and_in_the_target(tmp_path):
    run = toys.train(tmp_path, toys.Masked, trainer={"n_step": 1})
    assert values(run, 0)["dqn"] == pytest.approx([-0.9, 9.1], abs=0.05)
    assert run.summary["eval"]["return_mean"] == 9
    agent = hmodrl.load(run.folder, trust=True)
    assert {agent.predict(0, deterministic=False, action_masks=[1, 0])[0] for _ in range(200)} == {0}


@pytest.mark.parametrize(("fault", "source"), [("obs", "observation's obs"), ("reward", "as a reward")])
def test_nan_from_the_environment_stops_the_run_and_keeps_the_checkpoint(tmp_path, fault, source):
    with pytest.raises(UserError, match=source):
        toys.train(tmp_path, toys.Faulty, env={"args": {"fault": fault, "at": 60}}, trainer={"checkpoint_every": 200})
    assert np.isfinite(hmodrl.load(tmp_path, trust=True).action_values(np.float32([0]))["dqn"]).all()


def test_nan_from_an_objective_names_the_module(tmp_path):
    with pytest.raises(UserError, match="objective of odd gave NaN"):
        toys.train(tmp_path, toys.OneState, layers={"main": {"modules": {"odd": {"objective": toys.not_a_number}}}})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_loss_that_blows_up_names_the_module(tmp_path):
    with pytest.raises(UserError, match=r"NaN or infinity in the (loss|weights) of dqn"):
        toys.train(tmp_path, "CartPole-v1", trainer={"learning_rate": 1e30})
    assert np.isfinite(hmodrl.load(tmp_path).action_values(np.zeros(4))["dqn"]).all()


def test_a_replay_too_large_for_memory_is_refused_with_its_size(tmp_path):
    with pytest.raises(UserError, match=r"needs 336\.0 GB"):  # 108 bytes of image and 60 of bookkeeping a row
        toys.train(tmp_path, toys.Echo, env={"args": {"space": "image"}}, trainer={"replay_size": 2e9})
