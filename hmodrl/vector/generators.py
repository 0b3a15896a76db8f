"""The global random generators, from which some environments draw."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class Generators:
    """A state of its own for Python's generator and PyTorch's, which holds within a `with` block."""

    def __init__(self) -> None:
        self._other = self.state()

    @staticmethod
    def state() -> dict[str, Any]:
        torch = sys.modules.get("torch")
        return {"python": random.getstate()} | ({"torch": torch.get_rng_state().numpy()} if torch else {})

    @staticmethod
    def seed(number: int) -> None:
        random.seed(number)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(number)

    def __enter__(self) -> None:
        wanted, self._other = self._other, self.state()
        random.setstate(wanted["python"])
        if "torch" in wanted:
            sys.modules["torch"].set_rng_state(sys.modules["torch"].from_numpy(wanted["torch"]))

    def __exit__(self, *_: object) -> None:
        self.__enter__()


@contextmanager
def own_randomness(seed: Sequence[int]) -> Iterator[None]:
    """Seed them all, NumPy's too, and put them back afterwards."""
    outer, number = get_bit_generator(), int(np.random.SeedSequence(seed).generate_state(1)[0])
    with Generators():
        Generators.seed(number)
        set_bit_generator(np.random.MT19937(number))
        try:
            yield
        finally:
            set_bit_generator(outer)
