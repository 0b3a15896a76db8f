"""The trainer's parts, looked at from inside."""

import gc
import weakref
from contextlib import closing

import numpy as np
import pytest
import rivals
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st
from inside import trainer_for

from hmodrl import schema, settings
from hmodrl.data.batch import Sampler
from hmodrl.data.explore import Explorer
from hmodrl.data.priorities import Priorities
from hmodrl.data.replay import EVENTS, GREEDY, NEXT, NONE
from hmodrl.dqn.device import DeviceReplay
from hmodrl.dqn.gates import GateTrainer
from hmodrl.dqn.losses import n_step_return
from hmodrl.dqn.update import Update
from hmodrl.networks.network import UNMEASURED
from hmodrl.networks.stack import Networks
from hmodrl.run.plan import make_plan
from hmodrl.spaces import Spaces

NO_UPDATES = {"compile": False, "warmup": 10**6, "replay_size": 64}


@given(envs=st.integers(1, 5), steps=st.integers(2, 120), n_step=st.integers(1, 4), history=st.integers(1, 4))
def test_a_return_takes_in_every_step_that_it_may_and_none_of_another_episode(envs, steps, n_step, history):
    """Counter shows its episode and step, and pays the step's number. Here its episodes terminate after six steps."""
    options = NO_UPDATES | {"num_envs": envs, "epsilon_start": 0.3, "max_repeat": 1}
    env = {"args": {"length": 6}}
    trainer = trainer_for(toys.Counter, steps, env=env, steps=10**6, network={"history": history}, trainer=options)
    learner, replay = trainer.learners[0], trainer.collector.replay
    batch = Sampler(learner.stack.network, (0, 1), n_step, 1)(learner.tensors, torch.arange(len(replay)))
    rewards, discounts = n_step_return(batch.rewards, batch.discounts, batch.continues)
    obs = replay.arrays["obs.obs"].tolist()
    rows = {tuple(seen): row for row, seen in enumerate(obs[: len(replay)])}
    assert batch.valid.any()
    for row in batch.valid.nonzero()[:, 0].tolist():
        (episode, time), n = obs[row], 1
        while n < n_step and (episode, time + n + 1) in rows and replay.outcomes[rows[episode, time + n], GREEDY, 0]:
            n += 1
        assert batch.next.obs[0]["obs"][row].tolist() == [episode, time + n]
        assert rewards[0, row] == pytest.approx(sum(0.9**i * (time + 1 + i) for i in range(n)), rel=1e-5)
        assert discounts[0, row] == pytest.approx(0 if time + n == 6 else 0.9**n)
        frames = batch.now.memory["frames.obs"][row] if history > 1 else batch.now.obs[0]["obs"][row, None]
        assert frames.tolist() == [[episode, max(time - back, 0)] for back in reversed(range(history))]


def test_a_step_is_marked_greedy_only_if_the_module_would_have_taken_it():
    trainer = trainer_for(toys.OneState, 10, steps=10**6, trainer=NO_UPDATES | {"max_repeat": 1})
    replay, best = (
        trainer.collector.replay,
        trainer.learners[0].members[0].module({"obs": np.zeros(1, int)}, None, np.ones(1, bool))[0].argmax(),
    )
    assert replay.outcomes[:40, GREEDY, 0].tolist() == (replay.actions[:40, 0] == best).tolist()
    assert 0 < replay.outcomes[:40, GREEDY, 0].sum() < 40


def test_the_replay_keeps_the_raw_rewards_and_the_events():
    options = NO_UPDATES | {"num_envs": 1, "replay_size": 400}
    layers = {"main": {"modules": {"cheese": {"objective": {"component": 0, "scale": 7}}}}}
    collector = trainer_for(
        "hmodrl/CheeseMazeCat-v0", 300, env={"map": ["1.C.2"]}, steps=10**6, layers=layers, trainer=options
    ).collector
    cheeses, catches = collector.replay.rewards[:300].T
    assert cheeses.any() and (7 * cheeses == collector.replay.outcomes[:300, 0, 0]).all()
    assert catches.any() and (-catches == collector.replay.links[:300, EVENTS] >> collector.events["caught"] & 1).all()


@pytest.mark.parametrize("network", [{"history": 3}, {"history": 2, "remember_when": "ate"}, {"recurrent": 3}])
def test_the_update_sees_the_very_memory_that_each_module_acted_on(network):
    env = {"map": ["1C2"], "max_steps": 9}
    layers = {"main": {"module_per": "target", "each": {"inputs": ["cell"]}}}
    options = NO_UPDATES | {"num_envs": 1, "replay_size": 100}
    trainer = trainer_for("hmodrl/CheeseMaze-v0", env=env, steps=10**6, network=network, layers=layers, trainer=options)
    acted = {}
    for _ in range(60):
        row = trainer.collector.replay.written
        acted[row] = trainer.behaviour.collect(trainer.collector).traces["main"].values[0] / UNMEASURED
    learner, rows, right = trainer.learners[0], torch.tensor(list(acted)), np.stack(list(acted.values()), 1)
    sample, weights = Sampler(learner.stack.network, (0, 3), 2, unroll=2), learner.stack.tensors
    update = Update(sample, True)
    assert update.values(weights, sample.situation(learner.tensors, rows)).numpy() == pytest.approx(right, abs=1e-5)
    each_its_own_rows = sample.situation(learner.tensors, torch.stack([rows, rows.flip(0), rows]))
    zero, one = torch.zeros(3, 60), torch.ones(3, 60)
    batch = sample(learner.tensors, rows)._replace(
        next=each_its_own_rows, rewards=[zero], discounts=[one], continues=[]
    )
    targets = update.td_targets(batch, weights, weights)[..., 0].numpy()
    assert targets == pytest.approx(np.stack([right[0], right[1, ::-1], right[2]]).max(2), abs=1e-5)


def test_an_image_is_stored_once_as_bytes_whatever_the_modules_and_history():
    modules = {"a": {}, "b": {"network": {"history": 4}}}
    trainer = trainer_for(toys.Echo, env={"args": {"space": "image"}}, layers={"main": {"modules": modules}})
    frames = {
        name: (array.dtype, array.shape) for name, array in trainer.collector.replay.arrays.items() if "." in name
    }
    assert frames == {"obs.obs": (np.uint8, (2000, 6, 6, 3))}


@pytest.mark.parametrize(
    ("network", "options"),
    [({}, {}), ({"dueling": False}, {"n_step": 1, "double": False, "huber": 0.05}), ({}, {"prioritized": 0.7})],
    ids=["defaults", "plain", "prioritized"],
)
def test_the_update_is_the_textbooks_written_with_torchs_own_loss_and_adam(network, options):
    fixed = {"final_learning_rate": 1, "target_every": 1000, "compile": False, "warmup": 10**6, "epsilon_start": 0.3}
    trainer = trainer_for("CartPole-v1", 60, steps=10**6, network=network, trainer=fixed | options)
    learner, replay, config = trainer.learners[0], trainer.collector.replay, trainer.config
    learner.catch_up()
    start = {name: torch.tensor(weight[0]) for name, weight in learner.stack.weights.items()}
    online = {name: weight.clone().requires_grad_() for name, weight in start.items()}
    optimiser = torch.optim.Adam([online[name] for name in learner.stack.network.parameters], lr=0.02)
    lengths = set()

    def q(w, row):
        x = (torch.tensor(replay.arrays["obs.obs"][row]) - start["mean.obs"]) * start["gain.obs"]
        out = ((x @ w["input.obs"] + w["bias0"]).relu() @ w["weight1"] + w["bias1"])[0]
        return out[0] + out[1:] - out[1:].mean() if network.get("dueling", True) else out

    def target(row):
        """Every reward is 1, which the network sees as 0.1."""
        n, ahead = 1, replay.links[row, NEXT]
        while n < config.n_step and replay.links[ahead, NEXT] != NONE and replay.outcomes[ahead, GREEDY, 0]:
            n, row, ahead = n + 1, ahead, replay.links[ahead, NEXT]
        lengths.add(n)
        goes_on = not replay.links[row, EVENTS]
        value = q(start, ahead)[q(online if config.double else start, ahead).argmax()]
        return 0.1 * sum(0.9**k for k in range(n)) + goes_on * 0.9**n * value

    for _ in range(5):
        priorities = learner.priorities and learner.priorities.tree[len(learner.priorities.tree) // 2 :].copy()
        learner.update(trainer.draws, 0.0)
        importance = np.ones(64) if learner.updates == 1 or priorities is None else priorities[learner.rows] ** -0.4
        optimiser.zero_grad()
        for row, weight in zip(learner.rows, importance / importance.max(), strict=True):
            if replay.links[row, NEXT] != NONE:
                chosen = q(online, row)[replay.actions[row, 0]]
                loss = torch.nn.functional.huber_loss(chosen, target(row), delta=config.huber or 1e9)
                (weight * loss / 64).backward()
        optimiser.step()
    assert max(lengths) == config.n_step and (importance.min() < importance.max()) == bool(config.prioritized)
    for name, weight in learner.stack.weights.items():
        assert weight[0] == pytest.approx(online[name].detach().numpy(), abs=2e-4), name


def test_a_gates_trainer_is_freed_without_the_garbage_collector():
    """Else its CUDA graph could be freed in the middle of a later capture."""
    plan = make_plan(
        schema.parse(settings.Config, rivals.config(rivals.Weather, {"kind": "gate"}, gate="learned")), True
    )
    gc.disable()
    try:
        with closing(GateTrainer(plan.job(0, None))) as trainer:
            trainer.step()
        learner = weakref.ref(trainer.learners[0])
        del trainer
        assert learner() is None
    finally:
        gc.enable()


def test_cudnn_is_repeatable_in_every_update_and_as_the_user_set_it_afterwards(monkeypatch):
    cudnn, seen = torch.backends.cudnn, set()
    monkeypatch.setattr(cudnn, "benchmark", True)
    monkeypatch.setattr(
        "hmodrl.dqn.compiler.uncompiled", lambda *_: lambda: seen.add((cudnn.deterministic, cudnn.benchmark))
    )
    toys.agent(toys.Bit).learn(300)
    assert seen == {(True, False)} and (cudnn.deterministic, cudnn.benchmark) == (False, True)


def test_updates_wait_for_a_whole_round_and_none_is_left_over():
    trainer = trainer_for("CartPole-v1", steps=400, trainer={"updates_per_round": 20})
    made = {}
    while not trainer.done:
        trainer.step()
        made.setdefault(trainer.updates, trainer.steps)
    assert made == {0: 4, 20: 180, 40: 260, 60: 340, 75: 400}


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


@pytest.mark.parametrize("hidden", [[], [8]])
def test_new_scales_leave_the_values_of_both_networks_as_they_were(hidden):
    trainer = trainer_for("CartPole-v1", 60, network={"hidden": hidden, "history": 2})
    learner, replay = trainer.learners[0], trainer.collector.replay
    learner.scales.due = 0
    learner.catch_up()
    obs, before = {"obs": replay.arrays["obs.obs"][:20].copy()}, learner.stack.buffers.copy()
    target = Networks(learner.stack.network, learner.stack.network.views(learner.host["target"], learner.stack.buffers))
    old = [networks(obs, None, np.ones(20, bool))[0] for networks in (learner.stack, target)]
    seen = replay.arrays["obs.obs"][: len(replay)]
    scale = np.maximum(seen.std(0), np.ptp(seen, 0) / 4) * learner.stack.weights["gain.obs"][0, 0, :4]
    seen[:] = 3 * seen / scale + 0.02  # the scales are now three times too narrow
    replay.outcomes[:, 0] *= 1000
    learner.scales.due = 0
    learner.catch_up()
    assert learner.stack.weights["unit"].item() == pytest.approx(10_000) and (learner.stack.buffers != before).all()
    for networks, values in zip((learner.stack, target), old, strict=True):
        assert networks(obs, None, np.ones(20, bool))[0] == pytest.approx(values, abs=1e-3)


def test_a_learner_with_copies_of_its_tensors_as_on_a_gpu_learns_the_same():
    options = {"compile": False, "prioritized": 0.5, "trace_decay": 0.5, "replay_size": 128}
    shared, apart = (trainer_for("CartPole-v1", trainer=options) for _ in range(2))
    (learner,), replay = apart.learners, apart.replay
    replay.tensors = {name: tensor.clone() for name, tensor in replay.tensors.items()}
    learner.tensors |= {name: replay.tensors.get(name, tensor.clone()) for name, tensor in learner.tensors.items()}
    learner.remote = replay.is_a_copy = True
    for _ in range(100):
        shared.step(), apart.step()
    assert apart.updates == 75 and np.array_equal(learner.stack.parameters, shared.learners[0].stack.parameters)


def test_a_copy_of_the_replay_catches_up_with_it():
    lower = {"above": "top", "modules": {"only": {"kind": toys.constant, "args": {"values": [1, 0]}}}}
    layers = {"top": {"modules": {"dqn": {}}, "decide": {"every": 3}}, "low": lower}
    trainer = trainer_for(toys.Counter, steps=10**6, layers=layers, trainer=NO_UPDATES)
    copy = DeviceReplay(trainer.collector.replay, "cpu")
    copy.is_a_copy = True
    copy.tensors = {name: tensor.clone() for name, tensor in copy.tensors.items()}
    for steps in (1, 1, 2, 5, 70, 1, 3):
        for _ in range(steps):
            trainer.step()
        copy.catch_up()
        assert all(np.array_equal(copy.tensors[name], array) for name, array in copy.replay.arrays.items())


def test_rows_are_drawn_in_proportion_to_their_priority():
    priorities = Priorities(5, alpha=1.0)
    priorities.revise(np.arange(4), np.array([[1, 0, -2, 1], [0, 1, 0, 4]]) * 1000.0)
    rows, importance = np.zeros(8, np.int64), np.zeros(8, np.float32)
    priorities.sample(np.full(8, 0.5), 1.0, rows, importance)
    assert rows.tolist() == [0, 1, 2, 2, 3, 3, 3, 3]
    assert importance == pytest.approx([1, 1, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25], rel=1e-4)


@pytest.mark.parametrize(("max_repeat", "mean_hold"), [(1, 1), (10, 2.93)])
def test_epsilon_is_the_share_of_steps_explored_however_long_the_holds(max_repeat, mean_hold):
    explorer = Explorer(200, Spaces(parts={}, actions=1000), max_repeat, np.random.default_rng(0))
    explorer.epsilon = 0.3
    actions = np.array([explorer(np.full(200, -1), None) for _ in range(500)])
    holds = ((actions[1:] != actions[:-1]) & (actions[1:] >= 0)).sum()
    assert (actions >= 0).mean() == pytest.approx(0.3, abs=0.01)
    assert (actions >= 0).sum() / holds == pytest.approx(mean_hold, rel=0.03)


def test_the_default_replay_of_large_pictures_stays_within_4_gb():
    options = {"replay_size": None, "compile": False}
    small, large = (
        trainer_for("hmodrl/CheeseMaze-v0", env={"args": {"pixels": pixels}}, trainer=options).collector.replay
        for pixels in (1, 16)
    )
    assert small.size == 100_000
    assert large.size == 4 * 10**9 // (13 * 16 * 13 * 16 * 3 + 8)  # the picture and `ate`
