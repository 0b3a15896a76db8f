"""Running means of what a stack's updates have seen, `[3, modules]`, in the networks' units."""

import numpy as np

from hmodrl.jit import jit

LOSS, VALUE, SQUARED_SPREAD = range(3)


@jit
def observe(
    statistics: np.ndarray, errors: np.ndarray, values: np.ndarray, masks: np.ndarray | None, rate: float
) -> None:
    """Move the means by `rate` towards those of a batch. A row that allows no action has no spread."""
    statistics *= 1 - rate
    share = rate / errors.shape[1]
    for module, row in np.ndindex(errors.shape):
        best, worst = -np.inf, np.inf
        for action in range(values.shape[2]):
            if masks is None or masks[row, action]:
                best, worst = max(best, values[module, row, action]), min(worst, values[module, row, action])
        if best < worst:
            best = worst = values[module, row].min()
        statistics[LOSS, module] += share * np.float64(errors[module, row]) ** 2 / 2
        statistics[VALUE, module] += share * best
        statistics[SQUARED_SPREAD, module] += share * (best - worst) ** 2
