"""The compiled update, its cache and its fall-back."""

import logging
import sys
import time
from unittest import mock

import numpy as np
import pytest
import slow
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st
from inside import trainer_for

from hmodrl import schema
from hmodrl.dqn import compiler, overlap
from hmodrl.dqn.library import Library

TWO = {"main": {"modules": {"a": {}, "b": {"gamma": 0.5}}}}
SHAPES = {
    "masks, history, gap and two modules": (
        "Taxi-v4", {"layers": TWO, "network": {"history": 2}, "trainer": {"gap": 0.5, "shared_control": 0.3}}
    ),
    "convolutions, a GRU and bfloat16": (
        toys.Echo, {"env": {"args": {"space": "image"}},
                    "network": {"recurrent": 4, "conv": [[2, 3, 1]], "hidden": [256, 256]},
                    "trainer": {"unroll": 2, "n_step": 1, "double": False, "bfloat16": True, "learning_rate": 2e-4}}
    ),
}  # fmt: skip


@pytest.mark.parametrize("shape", slow.after(1, SHAPES))
def test_compiled_and_plain_updates_agree(caplog, shape):
    """A large ε keeps Adam from magnifying the rounding of a gradient that is nearly 0."""
    source, changes = SHAPES[shape]
    changes = schema.merged(changes, {"trainer": {"adam_epsilon": 1e-4, "overlap": False}})
    plain, compiled = (
        trainer_for(source, 35, **schema.merged(changes, {"trainer": {"compile": c}})).learners[0]
        for c in (False, True)
    )
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert plain.updates == 10 and isinstance(compiled._call.run, Library)
    assert not np.array_equal(compiled.host["momentum"], plain.host["momentum"]), "a tape would round the same"
    assert compiled.stack.parameters == pytest.approx(plain.stack.parameters, abs=1e-4)
    assert abs(plain.host["momentum"]).max() > 1e-3


def test_the_library_gives_the_same_numbers_in_a_second_thread(monkeypatch):
    (source, changes), start, found = next(iter(SHAPES.values())), overlap.Overlap.start, []

    def start_and_let_it_work(self):
        self._counts[overlap.MADE] = 0
        start(self)
        while self._lent and not self._counts[overlap.MADE]:
            time.sleep(0.001)
        found.append(self._lent)

    monkeypatch.setattr(overlap.Overlap, "start", start_and_let_it_work)
    parameters = []
    for cores in (1, 1024):
        monkeypatch.setattr(overlap, "cores", lambda cores=cores: cores)
        trainer = trainer_for(source, 80, **schema.merged(changes, {"trainer": {"compile": True}}))
        parameters.append(trainer.learners[0].host["parameters"])
    assert sum(found) > 40 and np.array_equal(*parameters)


@given(*[st.sampled_from([1, 2, 3, 8, 9, 12])] * 3, st.booleans(), st.booleans())
def test_a_thin_product_is_the_matrix_product_however_it_is_stored(rows, inner, columns, turn_a, turn_b):
    def matrix(height, width, turned):
        numbers = torch.arange(2.0 * height * width) % 7 - 3
        return numbers.reshape(2, width, height).mT if turned else numbers.reshape(2, height, width)

    a, b = matrix(rows, inner, turn_a), matrix(inner, columns, turn_b)
    found = compiler._product(a, b)
    assert found.equal(a @ b) if min(rows, inner, columns) <= compiler.THIN else found is NotImplemented


def test_a_damaged_library_is_built_again_even_where_the_path_has_a_space(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("HMODRL_CACHE", str(tmp_path / "my cache"))
    options = {"network": {"hidden": [], "dueling": False}, "trainer": {"compile": True, "n_step": 1, "double": False}}
    first = trainer_for("CartPole-v1", 30, **options).learners[0]
    (library,) = tmp_path.glob("my cache/*.so")
    whole = library.read_bytes()
    library.unlink()  # this process has it open
    library.write_bytes(whole[:5000])
    (built := tmp_path / "built").write_bytes(whole)
    monkeypatch.setattr("torch._inductor.aot_compile", lambda *_, **__: built)  # it would only give the same again
    again = trainer_for("CartPole-v1", 30, **options).learners[0]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert library.read_bytes() == whole and np.array_equal(first.stack.parameters, again.stack.parameters)


def test_the_key_of_the_compiled_update_holds_every_source_that_it_runs():
    ran, learner = set(), trainer_for(toys.Echo, 30, env={"args": {"space": "image"}}).learners[0]
    sys.setprofile(lambda frame, *_: ran.add(frame.f_globals.get("__name__", "")))
    try:
        learner.equations(learner.tensors)
    finally:
        sys.setprofile(None)
    ours = {name for name in ran if name.startswith("hmodrl.")}
    assert len(ours) > 5 and ours <= compiler.sources("hmodrl.dqn.compiler").keys()


def fall_back():
    return (trainer_for("CartPole-v1", 30, trainer={"compile": c, "overlap": False}).learners[0] for c in (False, True))


@pytest.mark.parametrize("library", [None, lambda *_: mock.Mock(side_effect=RuntimeError)], ids=["load", "run"])
def test_a_change_in_torchs_private_api_leaves_the_plain_update(monkeypatch, library):
    monkeypatch.setattr(compiler, "_is_whole", lambda library: True)
    monkeypatch.setattr(compiler, "Library", library)
    plain, fallen_back = fall_back()
    assert plain.updates and np.array_equal(plain.stack.parameters, fallen_back.stack.parameters)


def test_a_cuda_graph_is_not_captured_before_the_replay_has_real_rows(monkeypatch):
    captures, graph = [], mock.Mock()
    monkeypatch.setattr(compiler, "_capture", lambda *given: captures.append(given) or graph)
    call = compiler.captured("update", "tensors")
    assert not captures
    call(), call()
    assert len(captures) == 1 and graph.replay.call_count == 2


def test_without_a_compiler_the_same_function_runs_uncompiled(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("HMODRL_CACHE", str(tmp_path))
    plain, fallen_back = fall_back()
    assert plain.updates and np.array_equal(plain.stack.parameters, fallen_back.stack.parameters)


def test_bfloat16_products_give_nearly_the_gradient_of_float32():
    halved, whole = (
        trainer_for(toys.Counter, 26, network={"hidden": [256, 256]}, trainer={"bfloat16": x}).learners[0]
        for x in (True, False)
    )
    error = np.linalg.norm(halved.host["momentum"] - whole.host["momentum"]) / np.linalg.norm(whole.host["momentum"])
    assert halved.updates == 1 and 0 < error < 0.05
