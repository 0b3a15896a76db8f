"""An update that is played from a tape."""

import logging
import sys

import numpy as np
import pytest
import torch
import toys
from inside import trainer_for
from shapes import SHAPES, TWO

from hmodrl import schema
from hmodrl.dqn import compiler
from hmodrl.dqn.tape import Tape
from hmodrl.dqn.update import Update

HALVED = toys.Counter, {"layers": TWO, "network": {"hidden": [256, 256]}, "trainer": {"bfloat16": True}}


@pytest.mark.parametrize(("source", "changes"), [*SHAPES.values(), HALVED], ids=[*SHAPES, "bfloat16"])
def test_it_runs_our_code_once_and_learns_the_very_same_numbers(monkeypatch, caplog, source, changes):
    changes, calls, update = schema.merged(changes, {"trainer": {"replay_size": 128}}), [], Update.__call__
    monkeypatch.setattr(Update, "__call__", lambda *given: calls.append(1) or update(*given))
    taped = trainer_for(source, 45, **changes).learners[0]
    assert (taped.updates, len(calls)) == (20, 1)
    monkeypatch.setattr(compiler, "WORTH_A_TAPE", 0)
    plain = trainer_for(source, 45, **changes).learners[0]
    assert len(calls) == 21 and not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert all(np.array_equal(taped.host[name], array) for name, array in plain.host.items())


def test_constants_and_unused_results_are_left_out_but_not_a_constant_that_is_written_over():
    x, found = torch.tensor([1.0, 2.0]), torch.zeros(2)
    with Tape() as tape:
        x.exp()
        total = torch.zeros(2)
        total[1:].add_(x[:1])
        found.copy_(total + x * (torch.arange(2) + 3))
    x.copy_(torch.tensor([10.0, 20.0]))
    tape.play()
    assert found.tolist() == [30, 90] and len(tape.calls) == 5


def test_a_change_in_torchs_private_api_leaves_the_plain_update(monkeypatch, caplog):
    taped = trainer_for("CartPole-v1", 30).learners[0]
    monkeypatch.delitem(sys.modules, "hmodrl.dqn.tape")
    monkeypatch.delattr("torch.utils._python_dispatch.TorchDispatchMode")
    plain = trainer_for("CartPole-v1", 30).learners[0]
    assert "without the taped update" in caplog.text
    assert plain.updates and np.array_equal(plain.stack.parameters, taped.stack.parameters)
