"""What an environment gives, as arrays, if it is what its spaces promised."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hmodrl.errors import UserError
from hmodrl.spaces import Part

FEW_NUMBERS = 32  # which Python goes through sooner than NumPy has started


def checked(name: str, part: Part, values: Any) -> np.ndarray:
    """One part of a batch of observations. Nothing is lost in the cast to its type."""
    dtype = part.dtype
    try:
        given = np.array(values, dtype if part.kind == "numbers" else None)
    except (ValueError, TypeError, OverflowError):
        given = np.array(None)
    if (kind := given.dtype.kind) not in "biuf":
        raise UserError(f"The observation's {name} should be {part}, and is {values!r:.80}.")
    if given.shape[1:] != part.shape:
        raise UserError(f"The observation's {name} should be {part}, and has the shape {list(given.shape[1:])}.")
    if kind == "f" and not _is_finite(given):
        raise UserError(f"The observation's {name} holds NaN or infinity.")
    if part.classes:
        low, high = (given.min(), given.max()) if part.shape else (min(values), max(values))
        if low < part.start or high >= part.start + part.classes:
            raise UserError(f"The observation's {name} should be {part}, and holds values from {low} to {high}.")
    if given.dtype == dtype:
        return given
    array: np.ndarray = given.astype(dtype)
    if (kind == "f" or not part.classes) and (lost := array != given).any():
        raise UserError(
            f"The observation's {name} should be {part}, and holds {given[lost][0]}, which its space cannot."
        )
    return array


def _is_finite(array: np.ndarray) -> bool:
    if array.size <= FEW_NUMBERS:
        return all(map(math.isfinite, array.ravel().tolist()))
    return np.count_nonzero(np.isfinite(array)) == array.size


def checked_rewards(rewards: Sequence[Any], components: int) -> np.ndarray:
    """`[envs, components]`"""
    try:
        array = np.array(rewards, float).reshape(len(rewards), components)
    except (ValueError, TypeError):  # some may be numbers, and others arrays of one number
        for reward in rewards:
            if np.size(reward) != components or np.asarray(reward).dtype.kind not in "biuf":
                wanted = f"{components} numbers" if components > 1 else "one number"
                raise UserError(
                    f"The environment's first reward was {wanted}, and a later one is {reward!r:.60}."
                ) from None
        array = np.array([np.ravel(reward) for reward in rewards], float)
    if not _is_finite(array):
        raise UserError("The environment gave NaN or infinity as a reward.")
    return array
