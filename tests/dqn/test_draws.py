"""Numba's draws from a NumPy generator."""

import copy

import numba
import numpy as np
import pytest

from hmodrl.data.draws import Draws, uniform


@pytest.mark.parametrize("draw", [uniform, numba.njit(lambda source: uniform(source))], ids=["python", "numba"])
def test_they_are_the_generators_own_numbers_after_a_restore_and_in_a_copy(draw):
    draws, right = Draws(rng := np.random.default_rng(7)), np.random.default_rng(7).random(3).tolist()
    state, twin = rng.bit_generator.state, copy.deepcopy(draws)
    assert [draw(draws.source), rng.random(), draw(draws.source)] == right
    rng.bit_generator.state = state
    assert draw(draws.source) == draw(twin.source) == right[0]
