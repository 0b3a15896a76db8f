"""Updates in a second thread. A tape behind the library's C interface saves these tests a compile."""

import ctypes
import logging
import threading
import time
from collections import Counter

import numpy as np
import pytest
import toys
from inside import trainer_for
from shapes import SHAPES

import hmodrl
from hmodrl import UserError, schema
from hmodrl.dqn import compiler, overlap
from hmodrl.dqn.library import Library
from hmodrl.foreign import address

THREAD = "hmodrl updates"


class Taped(Library):
    def __init__(self, run):
        self.functions = [ctypes.CFUNCTYPE(ctypes.c_int)(function) for function in (int, run)]
        self.entry, self.handles = (*map(address, self.functions), 0), np.zeros((2, 0), np.int64)


@pytest.fixture
def made(monkeypatch):
    """How many updates each thread has made. They fail while `made.fails()`. The thread begins every round."""
    made, begun, start = Counter(), threading.Event(), overlap.Overlap.start
    made.fails, made.start = lambda: False, start

    def compiled(update, tensors):
        def run():
            begun.set()
            time.sleep(0.002)  # so that the agent acts meanwhile
            if made.fails():
                return 1
            call()
            made[threading.current_thread().name] += 1
            return 0

        call = compiler.uncompiled(update, tensors)
        return compiler.WithFallback("compiled", Taped(run), call)

    def start_and_see_it_begin(self):
        begun.clear()
        start(self)
        assert not self._lent or begun.wait(60)

    monkeypatch.setattr(compiler, "compiled", compiled)
    monkeypatch.setattr(overlap, "cores", lambda: 1024)
    monkeypatch.setattr(overlap.Overlap, "start", start_and_see_it_begin)
    return made


def learned(source="CartPole-v1", changes=None, run=100, **trainer):
    """Every action is random and every return has one step, so what the modules act on cannot matter."""
    random = {"epsilon": 1, "n_step": 1, "replay_size": 64, "warmup": 8, "compile": True, "num_envs": 2}
    changes = schema.merged(changes or {}, {"trainer": random | trainer})
    return trainer_for(source, run, **changes).learners[0].host["parameters"]


@pytest.mark.parametrize("shape", ["numbers", "prioritised", "tables", "recurrent"])
@pytest.mark.parametrize("rounds", [{"replay_ratio": 0.125}, {"replay_ratio": 1.5, "run": 20, "target_every": 5}])
def test_on_the_same_steps_it_learns_the_very_numbers_of_one_thread(made, shape, rounds):
    alone = learned(*SHAPES[shape], overlap=False, **rounds)
    assert not made[THREAD]
    assert np.array_equal(learned(*SHAPES[shape], **rounds), alone) and made[THREAD] > 3


def test_a_round_longer_than_the_steps_that_can_be_held_back_loses_none(made):
    rounds = {"replay_ratio": 0.02, "updates_per_round": 3, "run": 250}
    assert np.array_equal(learned(**rounds), learned(**rounds, overlap=False)) and made[THREAD]


@pytest.mark.parametrize(
    "typed",
    [
        ["dqn", "trainer.trace_decay=0.5", "trainer.target_every=3", "trainer.replay_size=100"],
        ["per_objective", "layers.main.blends=3", "trainer.num_envs=8", "eval.max_steps=20"],
        ["tasks", "eval.max_steps=20"],
    ],
    ids=lambda typed: typed[0],
)
def test_a_seed_gives_the_same_run_with_one_core_or_many(made, monkeypatch, tmp_path, typed):
    small = ["steps=800", "trainer.compile=true", "trainer.replay_ratio=0.1", "eval.episodes=1", "log_points=3"]
    config = hmodrl.experiment(*typed, *small)
    many = hmodrl.train(config, tmp_path / "many", progress_bar=False)
    assert made.pop(THREAD, 0)
    assert THREAD not in [thread.name for thread in threading.enumerate()]
    monkeypatch.setattr(overlap, "cores", lambda: 1)
    monkeypatch.setattr("hmodrl.data.collector.MAX_HELD", 0)  # a step that is held back must not change meanwhile
    one = hmodrl.train(config, tmp_path / "one", progress_bar=False)
    assert toys.weights(one.folder) == toys.weights(many.folder) and not made[THREAD]


def test_the_modules_act_on_the_round_before_and_end_with_the_last(made):
    def after(run, **options):
        fixed = {"compile": True, "epsilon": 1, "n_step": 1} | options
        return trainer_for(toys.Bit, run, steps=160, trainer=fixed).learners[0].stack.parameters

    assert np.array_equal(after(30), after(29, overlap=False))
    assert np.array_equal(after(40), after(40, overlap=False))
    assert not np.array_equal(after(30), after(30, overlap=False))


def test_after_a_failure_in_the_thread_the_plain_update_makes_the_rest(made, caplog):
    right = learned(replay_ratio=2, run=15, target_every=99, overlap=False)
    made.fails = lambda: made[THREAD] == 6
    assert np.array_equal(learned(replay_ratio=2, run=15, target_every=99), right) and made[THREAD] == 6
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1


def test_a_thread_that_gets_no_core_holds_nothing_up(made, monkeypatch):
    right, closing, serve = learned(overlap=False), threading.Event(), overlap._serve
    monkeypatch.setattr(overlap.Overlap, "start", made.start)
    monkeypatch.setattr(overlap, "_serve", lambda *given: closing.wait(60) and serve(*given))
    monkeypatch.setattr(threading.Thread, "join", lambda x, join=threading.Thread.join: closing.set() or join(x))
    assert np.array_equal(learned(), right) and closing.is_set() and not made[THREAD]


def test_an_error_in_the_environment_leaves_no_thread(made, tmp_path):
    with pytest.raises((UserError, RuntimeError), match="the simulator broke"):
        toys.train(tmp_path, toys.Faulty, env={"args": {"fault": "raise", "at": 50}}, trainer={"compile": True})
    assert made[THREAD] and THREAD not in [thread.name for thread in threading.enumerate()]
