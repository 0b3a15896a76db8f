"""A count-based exploration bonus (Tang et al., 2017), counted afresh from the replay buffer, so never stale."""

import numpy as np

from hmodrl.data.replay import NEXT, Replay

BINS, MAX_FEATURES = 12, 64


def novelty(replay: Replay) -> np.ndarray:
    """For each row, how rare its next observation is, with a mean near 1.

    Half is 1/√count of the whole observation, and half that of its rarest feature, which still tells where so many
    features vary that no observation comes twice.
    """
    rows, features = len(replay), []
    for name, array in replay.arrays.items():
        if name.startswith("obs."):
            values = array[:rows].reshape(rows, -1)
            values = values[:, :: -(-values.shape[1] // MAX_FEATURES)].T.astype(np.float32, order="C")
            values -= values.min(1, keepdims=True)
            if array.dtype.kind == "f" or array.dtype == np.uint8:
                values *= (BINS - 1e-3) / np.maximum(values.max(1, keepdims=True), 1e-30)
            features += list(values.astype(np.int64))
    keys = np.random.default_rng(0).integers(2**40, size=len(features)) @ np.array(features)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    whole, rarest = counts[inverse] ** -0.5, np.min([np.bincount(x)[x] for x in features], 0) ** -0.5
    return ((whole / whole.mean() + rarest / rarest.mean()) / 2)[replay.links[:rows, NEXT].clip(0, rows - 1)]
