"""How far a dataset settles a module's values, judged by learning them twice, from two halves of it."""

import numpy as np

AGREEMENT, DISCORD = 0.9, 0.5  # doubt grows from 0 to 1 as the agreement falls from the first to the second
NEAR, FAR = 1, 4  # and as the distance between the two values grows, in multiples of the gain


def doubts(halves: np.ndarray, covered: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """`[modules]`, from 0 to 1. `halves` is `[2, rows, modules, actions]`, and `taken` is `[rows]`.

    The gain is what the best covered action is worth beyond the data's. The agreement is the share of that gain which
    is left when one half picks the action and the other values it.
    """
    best = np.where(covered[:, None], halves, -np.inf).argmax(3)[..., None]
    own, others = (np.take_along_axis(halves, picks, 3)[..., 0] for picks in (best, best[::-1]))
    usual = np.take_along_axis(halves, taken[None, :, None, None], 3)[..., 0]
    gain = (own - usual).mean((0, 1)) + 1e-30
    agreement, distance = (others - usual).mean((0, 1)) / gain, abs(own[0] - own[1]).mean(0) / gain
    return np.maximum((AGREEMENT - agreement) / (AGREEMENT - DISCORD), (distance - NEAR) / (FAR - NEAR)).clip(0, 1)
