import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hmodrl import settings
from hmodrl.networks.arithmetic import GENERAL
from hmodrl.networks.narrow import Narrow
from hmodrl.networks.stack import DqnModule
from hmodrl.spaces import Part, Spaces

NUMBERS, CLASSES = Part(kind="numbers", shape=(3,)), Part(kind="classes", shape=(), classes=3)


def module(part, actions=4, **network):
    made = DqnModule(
        Spaces(parts={"x": part}, actions=actions), settings.Network(**network), np.random.default_rng(0), None
    )
    made.weights["unit"][:] = 1
    return made


@given(*[st.integers(1, 9)] * 4, *[st.booleans()] * 3)
def test_a_narrow_layer_is_a_matrix_product(modules, rows, inputs, outputs, shared, own_bias, rectify):
    rng = np.random.default_rng(0)
    x = np.float32(rng.integers(-2, 3, (rows, inputs) if shared else (modules, rows, inputs)))
    weight = np.float32(rng.integers(-9, 9, (modules, inputs, outputs)))
    bias = np.float32(rng.integers(-9, 9, (modules, rows if own_bias else 1, outputs)))
    assert np.array_equal(Narrow().dense(x, weight, bias, rectify), (x.clip(0) if rectify else x) @ weight + bias)


@given(*[st.integers(1, 9)] * 3, st.sampled_from([np.float32, np.float64]))
def test_narrow_and_general_arithmetic_agree_on_arrays_and_tensors(modules, rows, width, dtype):
    rng = np.random.default_rng(0)
    x, raw = np.float32(rng.normal(size=(modules, rows, width))), dtype(rng.normal(1e4, size=(rows, width)))
    mean, gain = dtype(rng.normal(1e4, size=(modules, 1, width))), dtype(rng.random((modules, 1, width)))
    given = {"layer_norm": (x,), "standardized": (raw, mean, gain), "in_units": (x, gain[..., :1])}
    for name, arrays in given.items():
        right = getattr(GENERAL, name)(*map(torch.from_numpy, arrays)).numpy()
        for found in (getattr(GENERAL, name)(*arrays), getattr(Narrow(), name)(*arrays)):
            assert found.dtype == np.float32 and found == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize("actions", [4, 40])
def test_a_normalised_dueling_network_gives_the_values_of_torchs_layers(actions):
    ours, x = module(NUMBERS, actions, hidden=[8], layer_norm=True), torch.tensor([[1.0, -2, 0.5], [0, 0, 3]])
    w = {name: torch.from_numpy(weight) for name, weight in ours.weights.items()}
    hidden = torch.nn.functional.layer_norm(x @ w["input.x"] + w["bias0"], [8]) / 2
    value, advantage = (hidden.relu() @ w["weight1"] + w["bias1"]).split([1, actions], 1)
    right = value + advantage - advantage.mean(1, keepdim=True)
    assert ours({"x": x.numpy()}, None, np.ones(2, bool))[0] == pytest.approx(right.numpy(), abs=1e-5)


@pytest.mark.parametrize(("part", "width", "normed"), [(NUMBERS, 8, True), (NUMBERS, 7, False), (CLASSES, 8, False)])
def test_layer_norm_for_numbers_leaves_classes_and_narrow_layers_alone(part, width, normed):
    obs, first = {"x": np.ones((1, *part.shape), part.dtype)}, np.ones(1, bool)
    plain, asked = (module(part, hidden=[width], layer_norm=x)(obs, None, first)[0] for x in (False, "numbers"))
    assert np.array_equal(plain, asked) != normed
