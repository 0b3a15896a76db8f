"""Lets a Numba function draw from a NumPy generator, through the C interface that NumPy offers for it.

The numbers are those of `rng.random`, a call of which takes longer than drawing a batch of them.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types


class Draws:
    """A Numba function is given `source`, and calls `uniform(source)`. That holds only while this object lives."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, interface = rng, rng.bit_generator.ctypes
        self.source: Any = ctypes.cast(interface.next_double, ctypes.c_void_p).value, interface.state_address

    def __reduce__(self) -> tuple:
        """A copy must have addresses of its own."""
        return Draws, (self.rng,)


def uniform(source: tuple[int, int]) -> float:
    """The generator's next number from 0 to 1. Numba makes the same call in machine code."""
    return float(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(source[0])(source[1]))


@extending.intrinsic
def _next_double(_: Any, source: Any) -> tuple:
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function, state = (builder.extract_value(arguments[0], index) for index in range(2))
        next_double = ir.FunctionType(ir.DoubleType(), [state.type]).as_pointer()
        return builder.call(builder.inttoptr(function, next_double), [state])

    return types.float64(source), call


extending.overload(uniform)(lambda source: lambda source: _next_double(source))  # type: ignore[call-arg]
