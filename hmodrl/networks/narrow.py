"""A network's operations for a few environments, on which NumPy's calls cost more than their arithmetic.

Only training acts through them. A loaded agent does not, since Numba would double its time to the first action.
"""

import numpy as np

from hmodrl.jit import in_place
from hmodrl.networks.arithmetic import NORMED_DEVIATION, VARIANCE_FLOOR, Arithmetic

FEW_PRODUCTS = 2**17


class Narrow(Arithmetic):
    def dense(self, x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool = False) -> np.ndarray:
        rows, (modules, _, outputs) = x.shape[-2], weight.shape
        if rows * weight.size > FEW_PRODUCTS:
            return super().dense(x, weight, bias, rectify)
        _dense(x, weight, bias, rectify, found := np.empty((modules, rows, outputs), np.float32))
        return found

    def standardized(self, x: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
        _standardized(x, mean, gain, found := np.empty((len(mean), *x.shape), np.float32))
        return found

    def layer_norm(self, x: np.ndarray) -> np.ndarray:
        _layer_norm(x, found := np.empty(x.shape, np.float32))
        return found

    def in_units(self, x: np.ndarray, unit: np.ndarray) -> np.ndarray:
        modules, rows, actions = x.shape
        _in_units(x, unit, found := np.empty((rows, modules, actions), np.float32))
        return found


@in_place
def _dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool, found: np.ndarray) -> None:
    """`bias` may be one for all rows. An input of 0 reads none of its weights."""
    for module, row in np.ndindex(found.shape[:2]):
        inputs = x[row] if x.ndim == 2 else x[module % len(x), row]
        outputs, start = found[module, row], bias[module, row % bias.shape[1]]
        for j in range(len(outputs)):
            outputs[j] = start[j]
        for i, value in enumerate(inputs):
            if value != 0 and not (rectify and value < 0):
                for j in range(len(outputs)):
                    outputs[j] += value * weight[module, i, j]


@in_place
def _standardized(x: np.ndarray, mean: np.ndarray, gain: np.ndarray, found: np.ndarray) -> None:
    for module, row in np.ndindex(found.shape[:2]):
        for i in range(x.shape[1]):
            found[module, row, i] = (x[row, i] - mean[module, 0, i]) * gain[module, 0, i]


@in_place
def _layer_norm(x: np.ndarray, found: np.ndarray) -> None:
    for module, row in np.ndindex(x.shape[:2]):
        inputs = x[module, row]
        mean, gain = inputs.mean(), NORMED_DEVIATION / np.sqrt(inputs.var() + VARIANCE_FLOOR)
        for i in range(len(inputs)):
            found[module, row, i] = (inputs[i] - mean) * gain


@in_place
def _in_units(x: np.ndarray, unit: np.ndarray, found: np.ndarray) -> None:
    for module, row, action in np.ndindex(x.shape):
        found[row, module, action] = x[module, row, action] * np.float32(unit[module, 0, 0])
