"""Environments as people really write them."""

import multiprocessing
import os
import random
import time
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
import toys
from gymnasium import spaces
from toys import Scripted

import hmodrl
from hmodrl import UserError, machine, settings
from hmodrl.vector import workers
from hmodrl.vector.batch import Envs
from hmodrl.vector.make import make_env
from hmodrl.vector.task import inspect_task

FIRST = {"main": {"modules": {"m": {"kind": toys.constant, "args": {"values": [1, 0]}}}}}


def test_a_factory_that_keeps_giving_one_object_is_trained_and_scored_on_that_one(tmp_path):
    only = Scripted(length=5)
    summary = toys.train(tmp_path, lambda: only, steps=300, eval={"checks": None}).summary
    assert (summary["eval"]["return_mean"], summary["eval"]["return_std"]) == (5, 0) and summary["choosing_steps"]


class Rows(Scripted):
    """Walks through the rows 0…99, one an episode, and pays the row's number at the episode's last step."""

    def __init__(self, length):
        super().__init__(lambda step, *_: float(self.row) * (step == length - 1), length)
        self.row = -1

    def reset(self, *, seed=None, options=None):
        self.row = (self.row + 1) % 100
        return super().reset(seed=seed)


@pytest.mark.parametrize(("length", "episodes", "right"), [(1, 100, 49.5), (3, 100, 49.5), (3, 10, 4.5)])
def test_an_environment_that_walks_through_data_is_scored_on_all_of_it(tmp_path, length, episodes, right):
    run = toys.train(tmp_path, Rows, env={"args": {"length": length}}, layers=FIRST, eval={"episodes": episodes})
    assert run.summary["eval"]["return_mean"] == hmodrl.trace(tmp_path, trust=True).reward.sum() / episodes == right


@pytest.mark.parametrize(
    "draw", [np.random.random, random.random, lambda: torch.rand(1).item()], ids=["numpy", "python", "torch"]
)
def test_global_draws_are_independent_and_the_same_with_any_workers(draw):
    def rewards(count):
        task = inspect_task(settings.Env(factory=lambda: Scripted(lambda *_: draw(), 2), workers=count))
        with Envs(task, 4, [0]) as envs:
            return np.array([envs.step(np.zeros(4, int)).reward for _ in range(5)])

    before = np.random.get_state()[1].copy(), random.getstate()
    assert len(np.unique(alone := rewards(0))) == 20 and (alone == rewards(2)).all() and (alone == rewards(3)).all()
    assert (np.random.get_state()[1] == before[0]).all() and random.getstate() == before[1]


@pytest.mark.parametrize("lacks", [0, 10], ids=["at reset", "at the last step"])
def test_a_mask_that_is_sometimes_left_out_still_forbids(tmp_path, lacks):
    def pay(step, action, rng):
        assert not (action and step), "a forbidden action was taken"
        return float(action)

    def tell(step):
        return {} if step == lacks else {"action_mask": np.int8([1, step == 0])}

    assert toys.train(tmp_path, lambda: Scripted(pay, 10, tell), steps=600).summary["eval"]["return_mean"] == 1


def test_a_mask_that_first_comes_late_is_refused_and_not_ignored():
    with pytest.raises(UserError, match="Give one at reset"):
        toys.agent(Scripted(length=9, tell=lambda step: {"action_mask": [1, 0]} if step == 5 else {})).learn(100)


def test_a_reward_may_be_a_number_or_an_array_of_one():
    agent = toys.agent(lambda: Scripted(lambda step, action, rng: np.ones(1) if rng.random() < 0.5 else 1, 4))
    assert agent.learn(100).evaluate()["return_mean"] == 4


class OldStep(Scripted):
    def step(self, action):
        return 0, 1.0, True, {}


class OldReset(Scripted):
    def reset(self):
        return 0, {}


class BareReset(Scripted):
    def reset(self, *, seed=None, options=None):
        return 0


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (
            lambda: Scripted(lambda step, *_: 0.0 if step else [1.0, 2.0], 3),
            "first reward was 2 numbers, and a later one",
        ),
        (lambda: Scripted(lambda step, *_: [1.0, 2.0] if step else 0.0, 3), "first reward was one number"),
        (lambda: Scripted(lambda *_: None), "reward must be a number"),
        (lambda: Scripted(lambda step, *_: {"new" if step else "old": 1.0}, 3), "new component, 'new'"),
        (OldStep, "four values"),
        (lambda: gymnasium.wrappers.TimeLimit(OldStep(), 5), "four values"),
        (OldReset, r"reset\(self, \*, seed=None"),
        (BareReset, "must give the observation and a dict"),
        (lambda: toys.Bit(spaces.Box(0, 1, (0,)), lambda *_: np.zeros(0)), "holds nothing"),
    ],
)
def test_an_environment_that_breaks_gymnasiums_rules_is_refused_with_the_cause(env, cause):
    with pytest.raises(UserError, match=cause):
        toys.agent(env, hmodrl.Layer({"m": hmodrl.DQN()})).learn(100)


def test_an_objective_that_gives_one_number_for_all_is_refused():
    with pytest.raises(UserError, match="one value for each environment"):
        toys.agent(toys.OneState, hmodrl.Layer({"m": hmodrl.DQN(lambda t: (t.reward.sum(), t.ended))})).learn(100)


@pytest.mark.parametrize(
    ("env_id", "wrapper", "shape"),
    [
        ("CartPole-v1", {"kind": "gymnasium.wrappers:ReshapeObservation", "shape": [2, 2]}, (2, 2)),
        ("deep-sea-treasure-v0", {"kind": "mo_gymnasium.wrappers:LinearReward", "weight": [1, 0.5]}, (2,)),
    ],
)
def test_a_wrapper_gets_the_tuple_or_array_that_it_asks_for(tmp_path, env_id, wrapper, shape):
    run = toys.train(tmp_path, env_id, env={"wrappers": [wrapper]}, steps=16)
    assert hmodrl.evaluate(tmp_path) == run.summary["eval"] and "vector_return_mean" not in run.summary["eval"]
    assert hmodrl.load_env(tmp_path).reset()[0].shape == shape


def priced(prices, pair, by_number):
    assert (prices.dtype, type(pair), list(by_number)) == (np.float32, tuple, [3])
    return Scripted(lambda *_: prices.sum() + by_number[3])


def test_arrays_tuples_and_numbers_as_keys_come_back_from_a_saved_run_as_they_were(tmp_path):
    args = {"prices": np.float32([1, 2]), "pair": (1, 2), "by_number": {3: np.float64(4)}}
    toys.train(tmp_path, priced, env={"args": args}, steps=16)
    assert hmodrl.evaluate(tmp_path, trust=True)["return_mean"] == 7


@pytest.mark.parametrize("env_id", ["MinAtar/Breakout-v1", "ALE/Breakout-v5"])
def test_an_installed_packages_id_needs_no_import(env_id):
    assert make_env(settings.Env(id=env_id)).spec.id == env_id


def test_the_atari_emulator_is_seeded_once_and_not_at_every_episode(monkeypatch):
    task = inspect_task(settings.Env(id="ALE/Breakout-v5", max_steps=2, workers=0))
    with Envs(task, 1, [0]) as envs:
        monkeypatch.setattr(envs.source.envs.each[0].env.unwrapped, "load_game", lambda: pytest.fail("loaded again"))
        assert sum(envs.step(np.zeros(1, int)).ended[0] for _ in range(6)) == 3


def test_spawned_workers_know_an_id_that_only_this_process_has_registered(monkeypatch):
    monkeypatch.setattr(workers, "START", "spawn")
    monkeypatch.setitem(
        gymnasium.registry,
        "Local-v0",
        gymnasium.envs.registration.EnvSpec("Local-v0", lambda: gymnasium.make("CartPole-v1").unwrapped),
    )
    with Envs(inspect_task(settings.Env(id="Local-v0", workers=1)), 2, [0]) as envs:
        assert envs.step(np.zeros(2, int)).reward.tolist() == [[1], [1]]


def slow():
    return inspect_task(settings.Env(factory=lambda: Scripted(lambda *_: time.sleep(0.003) or 1.0)))


@pytest.mark.parametrize(("seconds", "count"), [((1, 0), 0), ((0, 1), 0), ((1, 1), 2)])
def test_one_stalled_step_does_not_make_an_environment_slow(monkeypatch, seconds, count):
    clock = iter([0, seconds[0], 0, seconds[1]])
    monkeypatch.setattr("hmodrl.vector.task.time", SimpleNamespace(perf_counter=clock.__next__))
    monkeypatch.setattr(workers, "cores", lambda: 2)
    assert workers.worker_count(inspect_task(settings.Env(id="MountainCar-v0")), 8) == count


def test_workers_keep_to_the_cores_that_the_process_is_given(monkeypatch):
    monkeypatch.setattr(machine, "MEMBERSHIP", machine.Path("nowhere"))
    counts = []
    for cores in ({0}, {0, 1, 2}):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: cores)
        counts.append(workers.worker_count(slow(), 8))
    monkeypatch.setattr(multiprocessing.current_process(), "_config", {"daemon": True})
    assert [*counts, workers.worker_count(slow(), 8)] == [0, 3, 0]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "4000000000", "job/step/memory.max": "max", "job/cpu.max": "100000 100000"},
        ),
        (
            "4:memory:/job\n3:cpu:/job",
            {
                "memory/job/memory.limit_in_bytes": "4000000000",
                "cpu/job/cpu.cfs_quota_us": "5",
                "cpu/job/cpu.cfs_period_us": "10",
            },
        ),
    ],
)
def test_a_control_groups_limits_hold(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "self")
    assert (machine.cores(), machine.memory_limit()) == (1, 4 * 10**9)
    with pytest.raises(UserError, match=r"needs 6\.8 GB"):
        toys.train(tmp_path / "run", toys.OneState, trainer={"replay_size": 10**8})
