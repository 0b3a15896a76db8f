"""The trainer's parts, looked at from inside."""

import logging
from contextlib import closing

import numpy as np
import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st

from hmodrl import settings
from hmodrl.data.explore import Explorer
from hmodrl.data.priorities import Priorities
from hmodrl.data.replay import ACTION, DISCOUNT, NEXT, NONE, REWARD
from hmodrl.dqn.device import DeviceReplay
from hmodrl.dqn.trainer import DqnTrainer
from hmodrl.dqn.update import Update
from hmodrl.networks.network import UNMEASURED
from hmodrl.run.plan import make_plan


def trainer_for(source, run=0, **changes):
    plan = make_plan(settings.parse(settings.Config, toys.config(source, **changes)), trust=True)
    with closing(DqnTrainer(plan.job(len(plan.config.stages) - 1, None))) as trainer:
        for _ in range(run):
            trainer.step()
    return trainer


NO_UPDATES = {"compile": False, "warmup": 10**6, "replay_size": 64}


@given(envs=st.integers(1, 5), steps=st.integers(1, 120), n_step=st.integers(1, 4), history=st.integers(1, 4))
def test_no_return_or_frame_stack_mixes_two_episodes(envs, steps, n_step, history):
    """Counter shows its episode and step, so any row can be checked against its neighbours."""
    trainer = trainer_for(
        toys.Counter, steps, steps=10**6, network={"history": history}, trainer=NO_UPDATES | {"num_envs": envs}
    )
    learner, obs = trainer.learners[0], trainer.replay.arrays["obs.obs"]
    update, t = Update(learner.stack.network, (0, 1), True, n_step, 1), learner.tensors
    rows = torch.arange(len(trainer.replay))
    rows = rows[update._is_whole(t, rows)]
    assert len(rows) or steps == 1
    episode, time = obs[rows.numpy()].T

    for back, earlier in enumerate(reversed(update._trail(t, rows))):
        assert obs[earlier.numpy()].T.tolist() == [episode.tolist(), np.maximum(time - back, 0).tolist()]
    reward, discount, last = (x[0].numpy() for x in update._returns(t, rows))
    length = (obs[last, 1] - time).astype(int)
    assert (obs[last, 0] == episode).all() and ((length >= 1) & (length <= n_step)).all()
    right = [sum(0.9**i * (start + 1 + i) for i in range(n)) for start, n in zip(time, length, strict=True)]
    assert reward == pytest.approx(right, rel=1e-5)
    assert all(d == 0 or d == pytest.approx(0.9**n) for d, n in zip(discount, length, strict=True))


@pytest.mark.parametrize("network", [{"history": 3}, {"history": 2, "remember_when": "ate"}, {"recurrent": 3}])
def test_the_update_sees_the_very_memory_that_each_module_acted_on(network):
    env = {"map": ["1C2"], "max_steps": 9}
    layers = {"main": {"module_per": "target", "each": {"inputs": ["cell"]}}}
    options = NO_UPDATES | {"num_envs": 1, "replay_size": 100}
    trainer = trainer_for("hmodrl/CheeseMaze-v0", env=env, steps=10**6, network=network, layers=layers, trainer=options)
    add, acted = trainer.replay.add, {}

    def noted(frame, trace, transition):
        acted[trainer.replay.written] = trace.values[0] / UNMEASURED
        add(frame, trace, transition)

    trainer.replay.add = noted
    for _ in range(60):
        trainer.step()
    learner, rows, right = trainer.learners[0], torch.tensor(list(acted)), np.stack(list(acted.values()), 1)
    update, weights = Update(learner.stack.network, (0, 3), True, 2, unroll=2), learner.stack.tensors
    assert update._values(learner.tensors, weights, rows).numpy() == pytest.approx(right, abs=1e-5)
    each_its_own_rows = update._bootstraps(learner.tensors, weights, weights, torch.stack([rows, rows.flip(0), rows]))
    assert each_its_own_rows.numpy() == pytest.approx(np.stack([right[0], right[1, ::-1], right[2]]).max(2), abs=1e-5)


def test_an_image_is_stored_once_as_bytes_whatever_the_modules_and_history():
    modules = {"a": {}, "b": {"network": {"history": 4}}}
    trainer = trainer_for(toys.Echo, env={"args": {"space": "image"}}, layers={"main": {"modules": modules}})
    frames = {name: (array.dtype, array.shape) for name, array in trainer.replay.arrays.items() if "." in name}
    assert frames == {"obs.obs": (np.uint8, (2000, 6, 6, 3))}


def test_the_update_is_torchs_own_double_dqn_with_huber_loss_and_adam():
    options = {"n_step": 1, "final_learning_rate": 1, "target_every": 1000, "compile": False, "warmup": 10**6}
    trainer = trainer_for("CartPole-v1", 40, steps=10**6, network={"dueling": False}, trainer=options)
    learner, replay = trainer.learners[0], trainer.replay
    learner.measure_inputs()
    learner.measure_rewards(slice(len(replay)))
    start = {name: torch.tensor(weight[0]) for name, weight in learner.stack.weights.items()}
    online = {name: weight.clone().requires_grad_() for name, weight in start.items()}
    optimiser = torch.optim.Adam([online[name] for name in learner.stack.network.parameters], lr=0.02)

    def q(w, rows):
        x = (torch.tensor(replay.arrays["obs.obs"][rows]) - start["mean.obs"]) * start["gain.obs"]
        return (x @ w["input.obs"] + w["bias0"]).relu() @ w["weight1"] + w["bias1"]

    for _ in range(5):
        learner.update(trainer.rng, 0.0)
        rows = learner.rows[replay.links[learner.rows, NEXT] != NONE]
        following, each = replay.links[rows, NEXT], range(len(rows))
        reward, discount = torch.tensor(replay.outcomes[rows][:, [REWARD, DISCOUNT], 0]).T
        goal = reward * 0.1 + discount * q(start, following)[each, q(online, following).argmax(1)]
        chosen = q(online, rows)[each, replay.links[rows, ACTION]]
        optimiser.zero_grad()
        (torch.nn.functional.huber_loss(chosen, goal, reduction="sum") / 64).backward()
        optimiser.step()
    for name, weight in learner.stack.weights.items():
        assert weight[0] == pytest.approx(online[name].detach().numpy(), abs=1e-4), name


def test_compiled_and_plain_updates_agree(caplog):
    both = [
        trainer_for("CartPole-v1", 45, layers={"main": {"modules": {"a": {}, "b": {"gamma": 0.5}}}}, trainer=options)
        for options in ({"compile": False}, {"compile": True})
    ]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    plain, compiled = (trainer.learners[0] for trainer in both)
    assert plain.updates == 20 and not isinstance(compiled._call.func, Update)
    assert compiled.stack.parameters == pytest.approx(plain.stack.parameters, abs=1e-4)


def test_without_a_compiler_the_same_function_runs_uncompiled(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("HMODRL_CACHE", str(tmp_path))
    plain, fallen_back = (trainer_for("CartPole-v1", 30, trainer={"compile": c}).learners[0] for c in (False, True))
    assert plain.updates and np.array_equal(plain.stack.parameters, fallen_back.stack.parameters)


def test_the_target_syncs_at_the_stated_rate_whatever_the_environments():
    trainer = trainer_for("CartPole-v1", trainer={"num_envs": 7, "replay_ratio": 0.6, "target_every": 5})
    learner, synced = trainer.learners[0], []
    update = learner.update

    def watched(*arguments):
        update(*arguments)
        if np.array_equal(learner.host["target"], learner.host["parameters"]):
            synced.append(learner.updates)

    learner.update = watched
    for _ in range(20):
        trainer.step()
    assert trainer.updates == int((140 - 100) * 0.6) and synced == [5, 10, 15, 20]


def test_input_statistics_serve_the_target_and_stay_fixed():
    trainer = trainer_for("CartPole-v1", 30)
    learner = trainer.learners[0]
    measured = learner.stack.buffers.copy()
    assert (learner.stack.weights["gain.obs"] != 1).all()
    assert learner.tensors["buffers"].data_ptr() == learner.stack.buffers.ctypes.data  # one copy, for both networks
    for _ in range(30):
        trainer.step()
    assert np.array_equal(measured, learner.stack.buffers)


def test_a_copy_of_the_replay_catches_up_with_it():
    lower = {"above": "top", "modules": {"only": {"kind": toys.constant, "args": {"values": [1, 0]}}}}
    layers = {"top": {"modules": {"dqn": {}}, "decide": {"every": 3}}, "low": lower}
    trainer = trainer_for(toys.Counter, steps=10**6, layers=layers, trainer=NO_UPDATES)
    copy = DeviceReplay(trainer.replay, "cpu")
    copy.tensors = {name: tensor.clone() for name, tensor in copy.tensors.items()}
    for steps in (1, 1, 2, 5, 70, 1, 3):
        for _ in range(steps):
            trainer.step()
        copy.catch_up()
        assert all(np.array_equal(copy.tensors[name], array) for name, array in trainer.replay.arrays.items())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("compile", [False, True])
def test_a_gpu_learns_the_right_values(tmp_path, compile):
    run = toys.train(tmp_path, toys.Masked, device="cuda", trainer={"compile": compile, "prioritized": 0.5})
    assert run.summary["eval"]["return_mean"] == 9


def test_rows_are_drawn_in_proportion_to_their_priority():
    priorities = Priorities(5, alpha=1.0)
    priorities.revise(np.arange(4), np.array([[1, 0, -2, 1], [0, 1, 0, 4]]) * 1000.0)
    rows, importance = np.zeros(8, np.int64), np.zeros(8, np.float32)
    priorities.sample(np.full(8, 0.5), 1.0, rows, importance)
    assert rows.tolist() == [0, 1, 2, 2, 3, 3, 3, 3]
    assert importance == pytest.approx([1, 1, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25], rel=1e-4)


@pytest.mark.parametrize(("max_repeat", "mean_hold"), [(1, 1), (10, 2.93)])
def test_epsilon_is_the_share_of_steps_explored_however_long_the_holds(max_repeat, mean_hold):
    explorer = Explorer(200, 1000, max_repeat, np.random.default_rng(0))
    explorer.epsilon = 0.3
    actions = np.array([explorer(np.full(200, -1), None, np.zeros(200, bool)) for _ in range(500)])
    holds = ((actions[1:] != actions[:-1]) & (actions[1:] >= 0)).sum()
    assert (actions >= 0).mean() == pytest.approx(0.3, abs=0.01)
    assert (actions >= 0).sum() / holds == pytest.approx(mean_hold, rel=0.03)


def test_the_default_replay_of_large_pictures_stays_within_4_gb():
    options = {"replay_size": None, "compile": False}
    small, large = (
        trainer_for("hmodrl/CheeseMaze-v0", env={"args": {"pixels": pixels}}, trainer=options).replay
        for pixels in (1, 16)
    )
    assert small.size == 100_000
    assert large.size == 4 * 10**9 // (13 * 16 * 13 * 16 * 3 + 8)  # the picture and `ate`
