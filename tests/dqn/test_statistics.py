import numpy as np
import pytest

from hmodrl.dqn.statistics import observe

ERRORS, VALUES = np.float32([[1, 3]]), np.float32([[[1, 4, 2], [0, -1, 5]]])


def test_the_means_move_towards_the_loss_the_best_value_and_the_squared_spread():
    statistics = np.ones((3, 1))
    observe(statistics, ERRORS, VALUES, None, 0.5)
    assert statistics[:, 0] == pytest.approx([(1 + 2.5) / 2, (1 + 4.5) / 2, (1 + 22.5) / 2])


def test_only_allowed_actions_count_and_a_row_with_none_has_no_spread():
    statistics = np.zeros((3, 1))
    observe(statistics, ERRORS, VALUES, np.array([[True, False, True], [False, False, False]]), 1.0)
    assert statistics[:, 0] == pytest.approx([2.5, (2 - 1) / 2, 1 / 2])
