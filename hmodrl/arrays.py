"""Acting is written once, in the operations that NumPy and PyTorch share.

NumPy runs it fastest on small batches. The same code runs on tensors inside the update, on a GPU and in export.
"""

import sys
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a torch tensor
Observation = dict[str, Array]  # part name → [envs, *part shape]
State = Any  # None before the first step, and then arrays with a leading [envs] axis, in nested dicts

NO_WEIGHTS: Mapping[str, np.ndarray] = MappingProxyType({})  # of a part that has nothing to save
_WIDENED = [(..., *[None] * (axes - 1)) for axes in range(16)]  # indices that give `[envs]` so many axes


def namespace(array: Array) -> Any:
    """`numpy` or `torch`, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def floats(array: Array) -> Array:
    return array.astype(np.float32, copy=False) if isinstance(array, np.ndarray) else array.float()


def largest(array: Array) -> Array:
    """The maximum over the last axis, which is kept."""
    if array.shape[-1] == 1:
        return array
    return np.maximum.reduce(array, -1, keepdims=True) if isinstance(array, np.ndarray) else array.amax(-1, True)


def summed(array: Array, axis: int) -> Array:
    """The axis is kept. NumPy's method would take twice as long on a small array."""
    return np.add.reduce(array, axis, keepdims=True) if isinstance(array, np.ndarray) else array.sum(axis, True)


def product(x: Array, weight: Array) -> Array:
    """x @ weight in float32. A weight that the update has made bfloat16 is multiplied as such."""
    return x @ weight if isinstance(x, np.ndarray) or x.dtype == weight.dtype else (x.to(weight.dtype) @ weight).float()


def relu(array: Array) -> Array:
    return np.maximum(array, 0) if isinstance(array, np.ndarray) else array.relu()


def count_to(n: int, like: Array) -> Array:
    """0 … n − 1, where `like` lives."""
    return namespace(like).arange(n, device=like.device)


def pick(array: Array, index: Array) -> Array:
    """`array[i, index[i]]` for each environment i."""
    if array.shape[1] == 1:
        return array[:, 0]
    return array[count_to(index.shape[0], index), index]


def choose(condition: Array, new: Array, old: Array) -> Array:
    """`new` for the environments where `condition` holds, and `old` for the others."""
    return namespace(condition).where(condition[_WIDENED[old.ndim]], new, old)


def seldom(condition: Array, new: Array, old: Array) -> Array:
    """`choose`, for a condition that is mostly false everywhere. It may give `old` itself, so never write into it."""
    return old if isinstance(condition, np.ndarray) and not np.count_nonzero(condition) else choose(condition, new, old)
