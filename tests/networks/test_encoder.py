"""The user's own network in front of the Q-network."""

import copy
import logging

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
import toys
from torch import nn

import hmodrl
from hmodrl import DQN, Layer, UserError


def noisy_bit():
    space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    return toys.Bit(space, lambda bit, time, rng: np.float32([5 + bit, rng.normal()]))


def encoder():
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.BatchNorm1d(2), nn.Linear(2, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 8), nn.Tanh()
    )
    network[1].bias.requires_grad_(False)
    return network


def agent_with(network, **changes):
    return toys.agent(noisy_bit, Layer({"m": DQN(encoder=network)}), **changes)


def test_an_encoder_learns_in_place_and_acts_without_dropout_on_its_running_statistics(tmp_path):
    network = encoder()
    before, agent = copy.deepcopy(network), agent_with(network).learn(1000)
    assert agent.evaluate()["return_mean"] == 1
    assert not torch.equal(network[1].weight, before[1].weight) and torch.equal(network[1].bias, before[1].bias)
    assert network[0].running_mean.tolist() == pytest.approx([5.5, 0], abs=0.15)
    network.train()
    obs = np.float32([[5, 0], [6, 1], [6, -1]])
    values = agent.action_values(obs)["m"]
    assert agent.action_values(obs[1])["m"] == pytest.approx(values[1], abs=1e-5)

    run = agent.save(tmp_path)
    with pytest.raises(UserError, match="trust"):
        hmodrl.load(run)
    loaded = hmodrl.load(run, trust=True)
    assert loaded.action_values(obs)["m"] == pytest.approx(values, abs=1e-6)
    assert toys.parameters(loaded.learn(100)) == toys.parameters(agent.learn(100))
    session = onnxruntime.InferenceSession(hmodrl.export(run, trust=True))
    inputs = {"obs.obs": obs, "first": np.ones(3, bool), "state.main.winner": np.zeros(3, np.int64)}
    assert session.run(["action"], {x.name: inputs[x.name] for x in session.get_inputs()})[0].tolist() == [0, 1, 1]


def test_only_the_pass_with_the_gradient_is_in_training_mode_and_the_target_has_its_own_statistics():
    class Watched(nn.BatchNorm1d):
        def forward(self, x):
            passes.append(
                (
                    len(x),
                    self.training,
                    torch.is_grad_enabled() and self.weight.requires_grad,
                    self.running_mean[0].item(),
                )
            )
            return super().forward(x)

    passes = []
    agent_with(Watched(2), trainer={"target_every": 1000}).learn(200)
    target, selector, learning = [one[1:] for one in passes if one[0] == 64][-3:]
    assert (target, selector[:2], learning[:2]) == ((False, False, 0), (False, False), (True, True))
    assert selector[2] > 4 and not any(training for size, training, *_ in passes if size != 64)


@pytest.mark.slow
def test_the_compiled_update_trains_an_encoder_as_the_plain_one_does(caplog):
    def learned(compile):
        network = encoder()
        network[3].p = 0
        options = {"compile": compile, "adam_epsilon": 1e-3, "n_step": 1, "double": False}
        agent_with(network, trainer=options).learn(60)
        return np.concatenate([x.flatten() for x in network.state_dict().values() if x.is_floating_point()])

    assert learned(True) == pytest.approx(learned(False), abs=1e-3)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


class Embedded(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table = nn.Embedding(3, width)

    def forward(self, obs):
        return self.table(obs["inner.n"])


def test_a_config_names_an_encoder_which_the_seed_fills_and_which_gets_a_dict_of_parts(tmp_path):
    layers = {"main": {"modules": {"m": {"encoder": {"kind": Embedded, "width": 4}}}}}
    runs = [
        toys.train(tmp_path / name, toys.Echo, env={"args": {"space": "dict"}}, layers=layers, steps=600)
        for name in "ab"
    ]
    assert toys.weights(runs[0].folder) == toys.weights(runs[1].folder)
    assert hmodrl.evaluate(runs[0].folder, trust=True)["return_mean"] == 1


@pytest.mark.parametrize(
    ("modules", "cause"),
    [
        ({"m": DQN(encoder=nn.Linear(3, 4))}, "fails on a batch of the observation"),
        ({"m": DQN(encoder=nn.Flatten(0))}, r"\[batch, features\]"),
        (dict.fromkeys("ab", DQN(encoder=nn.Linear(2, 4))), "deepcopy"),
    ],
)
def test_an_encoder_that_cannot_serve_is_refused(modules, cause):
    with pytest.raises(UserError, match=cause):
        toys.agent(noisy_bit, Layer(modules))
