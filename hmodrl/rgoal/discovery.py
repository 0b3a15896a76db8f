"""Landmarks from experience: the peaks of betweenness, after Şimşek and Barto (2008)."""

import numpy as np

from hmodrl.jit import jit

MAX_SOURCES = 4000  # more states than this are sampled
PROMINENCE = 1.5  # a landmark carries this many times the paths of its average neighbour


@jit
def betweenness(starts: np.ndarray, edges: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The shortest paths from `sources` through each state, ties shared, by Brandes's algorithm.

    The neighbours of state s are `edges[starts[s]:starts[s + 1]]`.
    """
    states = len(starts) - 1
    total = np.zeros(states)
    for source in sources:
        depth, paths, through = np.full(states, -1), np.zeros(states), np.zeros(states)
        depth[source], paths[source] = 0, 1
        order = [source]
        for s in order:  # grows as it is read
            for s2 in edges[starts[s] : starts[s + 1]]:
                if depth[s2] < 0:
                    depth[s2] = depth[s] + 1
                    order.append(s2)
                if depth[s2] == depth[s] + 1:
                    paths[s2] += paths[s]
        for s in order[:0:-1]:
            for s2 in edges[starts[s] : starts[s + 1]]:
                if depth[s2] == depth[s] + 1:
                    through[s] += paths[s] / paths[s2] * (1 + through[s2])
            total[s] += through[s]
    return total


def find_landmarks(neighbours: list[np.ndarray]) -> list[int]:
    """The bottlenecks of a graph, most used first: states on more shortest paths than any neighbour."""
    degrees = np.array([len(near) for near in neighbours])
    known = np.flatnonzero(degrees)
    sources = known[:: len(known) // MAX_SOURCES + 1]
    score = betweenness(np.r_[0, degrees.cumsum()], np.concatenate(neighbours), sources)
    found: list[int] = []
    for s in known[np.argsort(-score[known], kind="stable")]:
        around = score[neighbours[s]]
        peak = score[s] >= around.max() and score[s] > PROMINENCE * around.mean()
        if peak and not np.isin(neighbours[s], found).any():
            found.append(int(s))
    return found
