"""Where a front is least known: optimistic linear support (Roijers et al., 2015), as in GPI-LS (Alegre et al., 2023).

The best utility is convex in the weights. So the policies found bound it from below, and the utilities at the
weightings that have been trained for bound it from above.
"""

from itertools import combinations

import numpy as np
from scipy.optimize import linprog

from hmodrl.objectives.preference import spread
from hmodrl.tradeoffs.limits import ranges

SPREAD = 32  # weightings that are weighed besides the corners
MAX_CORNERS = 200


class Corners:
    """`trained` and `returns` are `[modules, components]`: each module's weighting, and what it earns.

    Inside, returns are in units of their range and weights sum to 1, so a reward's size has no say.
    """

    def __init__(self, trained: np.ndarray, returns: np.ndarray) -> None:
        best = returns[(returns @ trained.T).argmax(0)]  # a module that is lost for a whole episode must not set it
        self.span = np.maximum(np.ptp(best, 0), 0.01 * ranges(returns))
        self._sizes = trained @ self.span
        self.returns, self.trained = (returns - returns.min(0)) / self.span, self._inward(trained)
        ties = []
        for a, b in combinations(self.trained, 2):  # between two weightings, where their best policies tie
            lead = np.array([a, b]) @ (self._best(a) - self._best(b))
            if lead[0] - lead[1] > 1e-9:
                ties.append(a + (b - a) * lead[0] / (lead[0] - lead[1]))
        ties.sort(key=lambda weights: np.sort(self.returns @ weights)[-2:] @ [-1, 1])  # true corners first
        self.candidates = np.array([*ties[:MAX_CORNERS], *spread(len(self.span), SPREAD)])
        self.gaps = np.full(len(self.candidates), np.inf)

    def _inward(self, weights: np.ndarray) -> np.ndarray:
        return weights * self.span / (weights @ self.span)[..., None]

    def outward(self, weights: np.ndarray) -> np.ndarray:
        """A weighting of the components' ranges, in the reward's own units."""
        return weights / self.span / (weights / self.span).sum()

    def _best(self, weights: np.ndarray) -> np.ndarray:
        return self.returns[(self.returns @ weights).argmax()]

    def _gap(self, weights: np.ndarray) -> float:
        upper = linprog((self.trained @ self.returns.T).max(1), A_eq=self.trained.T, b_eq=weights)
        return upper.fun - (self.returns @ weights).max() if upper.success else 0.0

    def widest(self) -> tuple[np.ndarray, float]:
        """The weighting, in the reward's own units, that could gain the most, and how much."""
        while True:  # gaps only shrink, so an old one is a bound
            index = int(self.gaps.argmax())
            self.gaps[index] = gap = self._gap(self.candidates[index])
            if gap >= self.gaps.max():
                return self.outward(self.candidates[index]), gap

    def parts(self, weights: np.ndarray) -> np.ndarray:
        """How much of each module's weighting adds up to `weights` with the tightest bound, `[modules]`."""
        own = self.trained[: len(self.returns)]
        found = linprog((own @ self.returns.T).max(1), A_eq=own.T, b_eq=self._inward(weights))
        return found.x / self._sizes if found.success else np.zeros(len(own))

    def donor(self, weights: np.ndarray, among: list[int], tolerance: float) -> int:
        """Of the modules within `tolerance` of the best at `weights`, the one whose own weighting is nearest.

        A network that has never been paid some component has no features for it, and so is the last resort.
        """
        fit = np.array([module for module in among if self.trained[module, weights > 0].all()] or among)
        utilities = self.returns[fit] @ self._inward(weights)
        good = fit[utilities >= utilities.max() - tolerance]
        return int(good[abs(self.trained[good] - self._inward(weights)).sum(1).argmin()])

    def take(self, weights: np.ndarray) -> None:
        """Count `weights` as trained for."""
        self.trained = np.vstack([self.trained, self._inward(weights)])

    def loss(self, module: int, gone: set[int]) -> float:
        """The most that a trained weighting loses without `module`, once those in `gone` have left."""
        utilities = self.trained @ self.returns.T
        others = np.delete(utilities, [module, *gone], 1).max(1, initial=0)
        return float((utilities[:, module] - others).max().clip(0))

    def lag(self, module: int) -> float:
        """How far a module is behind the best at its own weighting."""
        utilities = self.returns @ self.trained[module]
        return float(utilities.max() - utilities[module])
