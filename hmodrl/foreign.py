"""Calls of C functions by their addresses, which Numba compiles and can cache, and which need no GIL."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types


def address(function: Any) -> int:
    """Of a function that ctypes has found."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _caller(c_type: Any, numba_type: Any) -> Callable[[int, tuple], Any]:
    def call(function: int, arguments: tuple) -> Any:
        """Each argument is an address or an integer. Numba makes the same call in machine code."""
        return ctypes.CFUNCTYPE(c_type, *[ctypes.c_void_p] * len(arguments))(int(function))(*map(int, arguments))

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        words = [builder.extract_value(given[1], index) for index in range(len(signature.args[1]))]
        kind = ir.FunctionType(context.get_value_type(numba_type), [word.type for word in words])
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), words)

    native: Any = extending.intrinsic(lambda _, function, arguments: (numba_type(function, arguments), generate))
    extending.overload(call)(lambda function, arguments: lambda function, arguments: native(function, arguments))
    return call


call_for_int = _caller(ctypes.c_int, types.intc)
call_for_float = _caller(ctypes.c_double, types.float64)
