"""The geometry of fronts, against numbers worked out by hand."""

import numpy as np
from pytest import approx

from hmodrl.data.replay import NEXT, Replay
from hmodrl.objectives.preference import spread
from hmodrl.tradeoffs.corners import Corners
from hmodrl.tradeoffs.limits import best_mixture
from hmodrl.tradeoffs.measures import expected_utility, maximum_utility_loss, undominated
from hmodrl.tradeoffs.novelty import novelty

ENDS = np.array([[1.0, 0], [0, 1]])


def test_of_equal_returns_the_first_is_kept_and_dominated_ones_go():
    assert undominated([[1, 1], [0, 2], [1, 1 + 1e-9], [1, 0], [2, -1]]) == [0, 1, 4]


def test_utility_is_the_mean_of_the_larger_weight_and_its_loss_peaks_at_equal_weights():
    assert expected_utility(ENDS) == approx(0.75, abs=0.01)
    assert maximum_utility_loss(ENDS, np.array([*ENDS, [0.8, 0.8]])) == approx(0.3, abs=0.01)


def test_the_widest_gap_is_where_two_policies_tie_whatever_the_size_of_the_rewards():
    corners = Corners(ENDS, ENDS * [1, 99])
    weights, gap = corners.widest()
    assert (weights, gap) == (approx([0.99, 0.01]), approx(0.5))
    assert corners.parts(weights) / corners.parts(weights).sum() == approx([0.99, 0.01])
    corners.take(weights)
    assert corners.widest()[1] == approx(0, abs=1e-6)


def test_a_floor_has_the_price_at_which_its_two_policies_tie():
    choice = best_mixture(ENDS * [2, 1], np.zeros((2, 2)), np.array([1.0, 0]), np.array([-np.inf, 0.25]))
    assert (choice.shares, choice.weights) == (approx([0.75, 0.25], abs=1e-4), approx([1, 2], abs=1e-4))


def test_weightings_start_equal_and_then_fill_the_gaps():
    assert np.sort(spread(2, 3)[:, 0]) == approx([0.25, 0.5, 0.75], abs=0.01)


def test_a_step_is_paid_by_how_rare_its_next_observation_is():
    replay = Replay(8, 1, {"obs.cell": ((), np.int64)}, (2,), 1, [], False)
    replay.written, replay.arrays["obs.cell"][:5], replay.links[:5, NEXT] = 5, [0, 0, 0, 0, 7], [1, 2, 3, 4, -1]
    assert novelty(replay)[:4] == approx(np.array([0, 0, 0, 0.5]) / 0.6)  # 1/√count over its mean, less the median
