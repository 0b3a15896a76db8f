import numpy as np
import pytest
import torch

from hmodrl import settings
from hmodrl.networks import vision
from hmodrl.networks.stack import DqnModule, Stack
from hmodrl.spaces import Part, Spaces


def test_each_module_convolves_the_image_less_its_own_mean_times_its_own_gain_for_each_channel():
    rng = np.random.default_rng(0)
    images, means = rng.integers(256, size=(3, 5, 6, 2)), rng.integers(256, size=(2, 5, 6, 2))
    kernels, offsets = rng.normal(size=(2, 4, 2, 3, 3)), rng.normal(size=(2, 4))
    weights = {"kernel0.x": kernels, "offset0.x": offsets, "mean.x": means.reshape(2, 1, -1)}
    gains = rng.uniform(1, 3, size=(2, 1, 1, 2))
    weights["gain.x"] = np.broadcast_to(gains, means.shape).reshape(2, 1, -1)
    weights = {name: torch.tensor(array, dtype=torch.float32) for name, array in weights.items()}
    found = vision.features(
        weights, "x", Part(kind="image", shape=(5, 6, 2)), torch.tensor(images)[:, None], [(4, 3, 1)]
    )

    patches = np.lib.stride_tricks.sliding_window_view((images - means[:, None]) * gains[:, None] / 255, (3, 3), (2, 3))
    right = np.einsum("mehwcij,mocij->mehwo", patches, kernels) + offsets[:, None, None, None]
    assert found.numpy() == pytest.approx(right.clip(0).reshape(2, 3, -1), abs=1e-4)


@pytest.mark.parametrize(("kind", "shape"), [("image", (7, 6, 2)), ("flags", (3, 6, 6)), ("numbers", (6, 6, 3))])
def test_a_product_of_patches_in_numpy_gives_the_values_of_torchs_convolution(monkeypatch, kind, shape):
    rng, part = np.random.default_rng(0), Part(kind=kind, shape=shape)
    spaces, network = Spaces(parts={"x": part}, actions=3), settings.Network(conv=[(4, 3, 2)], history=2)
    obs = {"x": rng.integers(2 if kind == "flags" else 256, size=(5, *shape)).astype(part.dtype)}

    def values():
        stack = Stack([DqnModule(spaces, network, np.random.default_rng(seed), None) for seed in range(2)])
        stack.weights["unit"][:] = 1
        if kind != "flags":
            stack.weights["mean.x"][:] = np.random.default_rng(0).random(stack.weights["mean.x"].shape) * 99
            stack.weights["gain.x"][1] = 0.5
        return stack.network.needs_torch, stack(obs, None, np.ones(5, bool))[0]

    with_torch, quick = values()
    monkeypatch.setattr(vision, "FEW_PATCHES", 0)
    assert not with_torch and values()[0] and values()[1] == pytest.approx(quick, abs=1e-4)
