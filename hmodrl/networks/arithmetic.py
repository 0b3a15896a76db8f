"""The few operations that a network is made of, for arrays and tensors alike."""

import numpy as np

from hmodrl.arrays import Array, floats, namespace, relu, summed

NORMED_DEVIATION, VARIANCE_FLOOR = 0.5, 1e-5


class Arithmetic:
    """`x` is `[modules, envs, width]`, or `[envs, width]` if it is the same for all modules."""

    def dense(self, x: Array, weight: Array, bias: Array, rectify: bool = False) -> Array:
        """x @ weight + bias in float32, after a ReLU of x if `rectify`. A bfloat16 weight is multiplied as such."""
        x = relu(x) if rectify else x
        if isinstance(x, np.ndarray) or x.dtype == weight.dtype:
            return x @ weight + bias
        return (x.to(weight.dtype) @ weight).float() + bias

    def standardized(self, x: Array, mean: Array, gain: Array) -> Array:
        """The cast comes last, or it could lose a small change in a large number."""
        return floats((x - mean) * gain)

    def layer_norm(self, x: Array) -> Array:
        """Centres and scales the last axis (Ba et al., 2016). The next layer is its gain."""
        if not isinstance(x, np.ndarray):
            return NORMED_DEVIATION * namespace(x).nn.functional.layer_norm(x, x.shape[-1:], eps=VARIANCE_FLOOR)
        x, gain = x - summed(x, -1) * (1 / x.shape[-1]), NORMED_DEVIATION**-2
        return x / np.sqrt(summed(x * x, -1) * (gain / x.shape[-1]) + gain * VARIANCE_FLOOR)

    def in_units(self, x: Array, unit: Array) -> Array:
        """A network's values as `[envs, modules, actions]`, each in its objective's units."""
        return (x * floats(unit)).swapaxes(0, 1)


GENERAL = Arithmetic()
