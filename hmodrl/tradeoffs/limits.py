"""The best mixture of policies whose expected returns keep above floors: a linear programme (Altman, 1999)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

TIE_BREAK = 1e-6  # of policies that a preference cannot tell apart, the one that is better at the rest wins
SLACK = 1e-6  # of a return's size: rounding must not put a floor that is exactly met out of reach


class Choice(NamedTuple):
    shares: np.ndarray  # [policies]
    weights: np.ndarray  # [components]: the weighting at which the mixture's policies tie, with the floors' prices
    floors: np.ndarray  # [components]: those asked for, or the nearest that can be met
    met: bool


def ranges(returns: np.ndarray) -> np.ndarray:
    """How far apart policies `[policies, components]` are in each component. Never 0."""
    return np.where(np.ptp(returns, 0) > 1e-9 * abs(returns).max(0), np.ptp(returns, 0), 1.0)


def best_mixture(returns: np.ndarray, margins: np.ndarray, weights: np.ndarray, floors: np.ndarray) -> Choice:
    """`returns` and `margins` are `[policies, components]`. A floor is met if the return less its margin is above."""
    span, limited, count = ranges(returns), np.isfinite(floors), len(returns)
    scaled, size = (returns - returns.min(0)) / span, weights @ span
    utility = scaled @ (weights * span / size + TIE_BREAK)
    if not limited.any():
        return Choice(np.eye(1, count, utility.argmax())[0], weights, floors, True)

    room = ((returns - margins + SLACK * abs(returns) - floors) / span)[:, limited].T  # [floors, policies]
    room = room.clip(-1e6, 1e6)
    best = linprog(-utility, -room, np.zeros(len(room)), np.ones((1, count)), [1])
    if best.success:
        prices = weights.copy()
        prices[limited] -= best.ineqlin.marginals * size / span[limited]
        shares = np.where(best.x > 1e-4, best.x, 0)
        return Choice(shares / shares.sum(), prices, floors, True)

    # Lower every floor by the same share of its range, as little as will do.
    lowered = np.hstack([-room, -np.ones((len(room), 1))])
    shares = linprog(np.eye(1, count + 1, count)[0], lowered, np.zeros(len(room)), [[1] * count + [0]], [1]).x[:-1]
    return Choice(shares, limited / span, np.minimum(floors, shares @ (returns - margins)), False)
