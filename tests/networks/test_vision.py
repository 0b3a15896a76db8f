import numpy as np
import pytest
import torch

from hmodrl.networks import vision
from hmodrl.spaces import Part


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
