"""Numba's compiler, with a cache whose loss costs only time."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _Cache(FunctionCache):
    """A damaged entry is compiled again, and one that cannot be written is done without."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def jit(function: Callable, **options: Any) -> Any:
    compiled: Any = numba.njit(function, **options)
    with suppress(RuntimeError):  # no folder can be written
        compiled._cache = _Cache(function)
    return compiled


def in_place(function: Callable) -> Any:
    """For a function that makes no array. A call is quicker, as nothing counts the references to its arguments."""
    return jit(function, _nrt=False)


def without_gil(function: Callable) -> Any:
    return jit(function, _nrt=False, nogil=True)


def inlined(function: Callable) -> Any:
    return jit(function, inline="always")
