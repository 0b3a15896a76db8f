"""A dense layer for a few environments, on which NumPy's calls cost more than their arithmetic.

Only training acts through it. A loaded agent does not, since Numba would double its time to the first action.
"""

import numpy as np

from hmodrl.arrays import dense
from hmodrl.jit import jit

FEW_PRODUCTS = 2**17


def narrow_dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool = False) -> np.ndarray:
    if x.shape[-2] * weight.size > FEW_PRODUCTS:
        return dense(x, weight, bias, rectify)
    return _dense(x if x.ndim == 3 else x[None], weight, bias, rectify)


@jit
def _dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool) -> np.ndarray:
    """`x` may be one for all modules, and `bias` one for all rows. An input of 0 reads none of its weights."""
    found = np.empty((len(weight), x.shape[1], weight.shape[2]), np.float32)
    for module, row in np.ndindex(found.shape[:2]):
        inputs, outputs, start = x[module % len(x), row], found[module, row], bias[module, row % bias.shape[1]]
        for j in range(len(outputs)):
            outputs[j] = start[j]
        for i, value in enumerate(inputs):
            if value != 0 and not (rectify and value < 0):
                for j in range(len(outputs)):
                    outputs[j] += value * weight[module, i, j]
    return found
