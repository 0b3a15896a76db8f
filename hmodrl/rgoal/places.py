"""Places from experience. Each distinct observation is one, or each tile of a grid if observations never repeat."""

from collections.abc import Sequence

import numpy as np

from hmodrl.jit import jit

UNKNOWN = -1
SAMPLED = 30_000  # rows, to choose the size of the tiles


@jit
def _mix(codes: np.ndarray, values: np.ndarray, widths: np.ndarray) -> None:
    for row in range(len(values)):
        code = np.uint64(codes[row])
        for column, width in enumerate(widths):
            value = np.float64(np.float32(values[row, column]))
            tile = np.float64((np.floor(value / width) if width else value) + 0.0)  # −0 is 0
            code = (code ^ tile.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(29)
        codes[row] = np.int64(code)


def coded(parts: Sequence[np.ndarray], widths: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's tile. `widths` has one entry for each value of the parts, and 0 keeps it exact."""
    codes, start = np.ones(len(parts[0]), np.int64), 0
    for part in parts:
        size = int(np.prod(part.shape[1:]))
        _mix(codes, np.ascontiguousarray(part).reshape(-1, size), widths[start : (start := start + size)])
    return codes


def located(known: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The place of each code among the `known` ones, which are in order, or UNKNOWN."""
    if not len(known):
        return np.full(len(codes), UNKNOWN)
    places = np.searchsorted(known, codes).clip(max=len(known) - 1)
    return np.where(known[places] == codes, places, UNKNOWN)


def finest(parts: Sequence[np.ndarray], units: np.ndarray, count: int) -> np.ndarray:
    """The smallest widths, from 0.001 to 1,000 times `units`, at which the rows fill at most about `count` tiles."""
    sample, low, high = [part[:: len(part) // SAMPLED + 1] for part in parts], -10.0, 10.0
    for _ in range(9):
        middle = (low + high) / 2
        low, high = (middle, high) if len(np.unique(coded(sample, units * 2**middle))) > count else (low, middle)
    return units * 2**high


def means(places: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The mean of `values` `[rows, numbers]` at each place."""
    sums = np.zeros((count, values.shape[1]))
    np.add.at(sums, places, values)
    return sums / np.bincount(places, minlength=count).clip(1)[:, None]
