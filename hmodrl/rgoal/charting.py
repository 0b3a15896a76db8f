"""Landmarks, and the passages between them, from the positions in a replay buffer."""

import numpy as np
from scipy.spatial import KDTree

from hmodrl.data.replay import EVENTS, NEXT, NONE, TERMINATED, Replay
from hmodrl.rgoal.goals import GoalsModule
from hmodrl.rgoal.places import coded, finest, means
from hmodrl.rgoal.think import tallied

DECISIONS = 20  # for each landmark, at least
REWARDED = 4  # at most one site in so many is where a reward was paid


def chart(replay: Replay, planner: GoalsModule, limit: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The planner's weights, with about `limit` landmarks at most, and how often each was visited."""
    seen = replay.arrays[f"obs.{planner.position}"][: len(replay)].reshape(len(replay), planner.size).astype(float)
    rows = np.flatnonzero(replay.links[: len(replay), NEXT] != NONE)
    following = replay.links[rows, NEXT]
    moves = (moves := seen[following] - seen[rows])[moves.any(1)]
    if not len(moves):
        return dict(planner.weights), np.ones(len(planner.weights["landmarks"]))
    spread = np.sqrt((moves**2).mean(0))
    stride = np.where(spread > 0, spread, spread.max()) * np.count_nonzero(spread) ** 0.5
    points = (seen - seen.min(0)) / stride
    widths = finest([points], np.ones(planner.size), min(len(rows) // DECISIONS + 1, limit))
    tiles, tile = np.unique(coded([points], widths), return_inverse=True)
    landmarks = means(tile, seen, len(tiles))
    nearest = KDTree(landmarks / stride).query(seen / stride)[1]
    source, target = nearest[rows], nearest[following]
    passed = source != target
    passages = tallied(source[passed], target[passed], target[passed], np.zeros(passed.sum()))
    paid = replay.rewards[rows].sum(1)
    rewarded = seen[following[paid > np.median(paid)]] / stride
    sites = _spread(
        rewarded, np.zeros((0, planner.size)), min(planner.sites // REWARDED, len(np.unique(rewarded, axis=0)))
    )
    sites = _spread(landmarks / stride, sites, planner.sites) * stride
    found = {"landmarks": landmarks, "passages": passages, "sites": sites, "stride": stride}
    visits = np.bincount(nearest, minlength=len(landmarks)).astype(float)
    visits[np.setdiff1d(target[replay.links[rows, EVENTS] & TERMINATED > 0], source)] = np.inf  # no way leads on
    return dict(planner.weights) | found, visits.clip(1)


def _spread(points: np.ndarray, chosen: np.ndarray, count: int) -> np.ndarray:
    """`chosen`, and then each time the one of `points` that is farthest from them all, until there are `count`."""
    while len(chosen) < count:
        chosen = np.vstack([chosen, points[KDTree(chosen).query(points)[0].argmax()]])
    return chosen
