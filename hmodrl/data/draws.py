"""Lets a Numba function draw from a NumPy generator, through the C interface that NumPy offers for it.

The numbers are those of `rng.random`, a call of which takes longer than drawing a batch of them.
"""

import numpy as np

from hmodrl.foreign import address, call_for_float
from hmodrl.jit import inlined


class Draws:
    """A Numba function is given `source`, and calls `uniform(source)`. That holds only while this object lives."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, interface = rng, rng.bit_generator.ctypes
        self.source = address(interface.next_double), interface.state_address

    def __reduce__(self) -> tuple:
        """A copy must have addresses of its own."""
        return Draws, (self.rng,)


@inlined
def uniform(source: tuple[int, int]) -> float:
    """The generator's next number from 0 to 1."""
    return call_for_float(source[0], (source[1],))
