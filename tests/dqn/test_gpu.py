"""A GPU must learn what the CPU does."""

import logging

import numpy as np
import pytest
import torch
import toys
from gymnasium import spaces
from inside import trainer_for
from shapes import SHAPES

import hmodrl
from hmodrl import schema

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("compile", [False, True], ids=["plain", "graph"])
@pytest.mark.parametrize("shape", SHAPES)
def test_its_updates_are_those_of_the_cpu(caplog, shape, compile):
    """Every action is random, so that rounding cannot change the experience."""
    source, changes = SHAPES[shape]
    changes = schema.merged(changes, {"trainer": {"adam_epsilon": 1e-3, "epsilon": 1, "replay_size": 128}})
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        cpu, gpu = (
            trainer_for(source, 35, **schema.merged(changes, {"device": device, "trainer": {"compile": c}})).learners[0]
            for device, c in (("cpu", False), ("cuda", compile))
        )
    gpu.publish()
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert gpu.updates == 10 and abs(cpu.host["momentum"]).max() > 1e-4
    assert gpu.stack.parameters == pytest.approx(cpu.stack.parameters, abs=2e-4)


@pytest.mark.parametrize("network", [{}, {"hidden": [256, 256]}], ids=["float32", "bfloat16"])
def test_it_learns_the_right_values(tmp_path, network):
    run = toys.train(tmp_path, toys.Masked, device="cuda", network=network, trainer={"learning_rate": 0.005})
    assert run.summary["eval"]["return_mean"] == 9
    assert hmodrl.load(run.folder, trust=True).action_values(0)["dqn"] == pytest.approx([-0.9, 9.1], abs=0.1)


def test_an_encoder_learns_there_and_comes_back():
    nn = torch.nn
    encoder = nn.Sequential(nn.Linear(1, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.05))
    env = toys.Bit(spaces.Box(0, 1, (1,)), lambda bit, *_: np.float32([bit]))
    agent = toys.agent(env, hmodrl.Layer({"dqn": hmodrl.DQN(encoder=encoder)}), device="cuda").learn(1600)
    assert agent.evaluate(20)["return_mean"] == 1
    assert encoder[1].running_mean.abs().sum() > 0


@pytest.mark.parametrize("shape", ["numbers", "tables", "convolutions"])
def test_a_seed_gives_the_same_weights_and_a_run_goes_on_without_a_gpu(tmp_path, shape):
    source, changes = SHAPES[shape]
    one, other = (toys.train(tmp_path / name, source, device="cuda", **changes) for name in "ab")
    assert toys.weights(one.folder) == toys.weights(other.folder)
    moved = hmodrl.load(one.folder, trust=True, overrides={"device": "cpu"})
    assert moved.learn(400).steps == 2000


def test_it_learns_a_new_objective_from_kept_experience(tmp_path):
    toys.agent(toys.Bit, keep_experience=True).learn(800).save(tmp_path)
    layer = hmodrl.Layer({"contrary": hmodrl.DQN(lambda step: (1 - step.reward[:, 0], step.ended & False))})
    agent = toys.agent(toys.Bit, layer, device="cuda", trainer={"target_every": 30}).learn(
        updates=300, data=str(tmp_path)
    )
    assert agent.predict(np.array([0, 1]))[0].tolist() == [1, 0]
