"""A network's operations for a few environments, on which NumPy's calls cost more than their arithmetic.

Only training acts through them. A loaded agent does not, since Numba would double its time to the first action.
"""

import numpy as np

from hmodrl.jit import jit
from hmodrl.networks.arithmetic import NORMED_DEVIATION, VARIANCE_FLOOR, Arithmetic

FEW_PRODUCTS = 2**17


class Narrow(Arithmetic):
    def dense(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool = False) -> np.ndarray:
        if x.shape[-2] * weight.size > FEW_PRODUCTS:
            return super().dense(x, weight, bias, rectify)
        return _dense(x, weight, bias, rectify)

    def standardized(self, x: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
        return _standardized(x, mean, gain)

    def layer_norm(self, x: np.ndarray) -> np.ndarray:
        return _layer_norm(x)

    def in_units(self, x: np.ndarray, unit: np.ndarray) -> np.ndarray:
        return _in_units(x, unit)


@jit
def _dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool) -> np.ndarray:
    """`bias` may be one for all rows. An input of 0 reads none of its weights."""
    found = np.empty((len(weight), x.shape[-2], weight.shape[2]), np.float32)
    for module, row in np.ndindex(found.shape[:2]):
        inputs = x[row] if x.ndim == 2 else x[module % len(x), row]
        outputs, start = found[module, row], bias[module, row % bias.shape[1]]
        for j in range(len(outputs)):
            outputs[j] = start[j]
        for i, value in enumerate(inputs):
            if value != 0 and not (rectify and value < 0):
                for j in range(len(outputs)):
                    outputs[j] += value * weight[module, i, j]
    return found


@jit
def _standardized(x: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
    found = np.empty((len(mean), *x.shape), np.float32)
    for module, row in np.ndindex(found.shape[:2]):
        for i in range(x.shape[1]):
            found[module, row, i] = (x[row, i] - mean[module, 0, i]) * gain[module, 0, i]
    return found


@jit
def _layer_norm(x: np.ndarray) -> np.ndarray:
    found = np.empty(x.shape, np.float32)
    for module, row in np.ndindex(x.shape[:2]):
        inputs = x[module, row]
        mean, gain = inputs.mean(), NORMED_DEVIATION / np.sqrt(inputs.var() + VARIANCE_FLOOR)
        for i in range(len(inputs)):
            found[module, row, i] = (inputs[i] - mean) * gain
    return found


@jit
def _in_units(x: np.ndarray, unit: np.ndarray) -> np.ndarray:
    found = np.empty((x.shape[1], len(x), x.shape[2]), np.float32)
    for module, row, action in np.ndindex(x.shape):
        found[row, module, action] = x[module, row, action] * np.float32(unit[module, 0, 0])
    return found
