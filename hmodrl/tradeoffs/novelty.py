"""A count-based exploration bonus (Tang et al., 2017), counted afresh from the replay buffer, so never stale."""

import numpy as np

from hmodrl.data.replay import NEXT, Replay

BINS, MAX_FEATURES = 12, 64
MAX_CLASSES = 10_000  # whole numbers that range further are binned too


def novelty(replay: Replay) -> np.ndarray:
    """For each row, how much rarer than usual its outcome is: the reward and the next observation.

    Half is 1/√count of the whole outcome, and half that of its rarest feature, which still tells where so many
    features vary that no outcome comes twice.
    """
    rows = len(replay)
    following = replay.links[:rows, NEXT].clip(0, rows - 1)
    features = _binned(replay.rewards[:rows])
    for name, array in replay.arrays.items():
        if name.startswith("obs."):
            features += [feature[following] for feature in _binned(array[:rows].reshape(rows, -1))]
    keys = np.random.default_rng(0).integers(2**40, size=len(features)) @ np.array(features)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    whole, rarest = counts[inverse] ** -0.5, np.min([np.bincount(x)[x] for x in features], 0) ** -0.5
    bonus = (whole / whole.mean() + rarest / rarest.mean()) / 2
    return bonus - np.median(bonus)  # or it would pay never to end an episode, and so never to see what endings pay


def _binned(array: np.ndarray) -> list[np.ndarray]:
    """The columns of `[rows, features]` as small whole numbers. Of many columns, an even sample."""
    values = array[:, :: -(-array.shape[1] // MAX_FEATURES)].T.astype(np.float64, order="C")
    values -= values.min(1, keepdims=True)
    if array.dtype.kind == "f" or array.dtype == np.uint8 or values.max() >= MAX_CLASSES:
        values *= (BINS - 1e-3) / np.maximum(values.max(1, keepdims=True), 1e-30)
    return list(values.astype(np.int64))
