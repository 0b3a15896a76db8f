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
_ZERO = np.zeros((), np.float32)  # a Python 0 would be converted at every call
_SENT: dict[tuple[int, Any], tuple[np.ndarray, Array]] = {}  # each array is kept, so that its id stays its own
_WIDENED = [(..., *[None] * (axes - 1)) for axes in range(16)]  # indices that give `[envs]` so many axes


def namespace(array: Array) -> Any:
    """`numpy` or `torch`, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def floats(array: Array) -> Array:
    return np.asarray(array, np.float32) if isinstance(array, np.ndarray) else array.float()


def largest(array: Array) -> Array:
    """The maximum over the last axis, which is kept."""
    if array.shape[-1] == 1:
        return array
    return np.maximum.reduce(array, -1, keepdims=True) if isinstance(array, np.ndarray) else array.amax(-1, True)


def summed(array: Array, axis: int) -> Array:
    """The axis is kept. NumPy's method would take twice as long on a small array."""
    return np.add.reduce(array, axis, keepdims=True) if isinstance(array, np.ndarray) else array.sum(axis, True)


def relu(array: Array) -> Array:
    return np.maximum(array, _ZERO) if isinstance(array, np.ndarray) else array.relu()


def count_to(n: int, like: Array) -> Array:
    """0 … n − 1, where `like` lives."""
    return namespace(like).arange(n, device=like.device)


def zeros(like: Array) -> Array:
    """A 0 for each environment of `like`, as an index."""
    if isinstance(like, np.ndarray):
        return np.zeros(len(like), np.int64)
    return like.new_zeros(like.shape[0], dtype=namespace(like).int64)


def constant(array: np.ndarray, like: Array) -> Array:
    """A lasting `array`, where `like` lives. A GPU is sent it once, as a CUDA graph cannot hold that copy."""
    if isinstance(like, np.ndarray):
        return array
    if like.device.type == "cpu":
        return namespace(like).asarray(array)
    if (key := (id(array), like.device)) not in _SENT:
        _SENT[key] = array, namespace(like).asarray(array, device=like.device)
    return _SENT[key][1]


def strided(array: Array, shape: tuple[int, ...], steps: tuple[int, ...]) -> Array:
    """A view of the array's numbers in order, each of whose axes moves by so many `steps`. They may overlap."""
    if isinstance(array, np.ndarray):
        return np.lib.stride_tricks.as_strided(array.ravel(), shape, [step * array.itemsize for step in steps])
    return array.contiguous().as_strided(shape, steps)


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
