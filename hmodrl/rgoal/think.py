"""Think mode on a graph that was learned from experience: the least expected cost from each place until the end.

The nodes are places. An option is a move, or a leg that a module walks. It has a cost, and one or more outcomes,
each with a probability, a next place and a label of events. The graph has one node more, for an episode that ended.
"""

from typing import NamedTuple

import numpy as np

from hmodrl.errors import UserError
from hmodrl.jit import inlined, jit

GIVE_UP = 1e4  # the cost of failing, in steps: a risk of 1% is worth a detour of 100
HOPELESS = 0.999 * GIVE_UP
TOLERANCE = 0.005
SOURCE, CHOICE, TARGET, LABEL, COUNT = range(5)  # the columns of the outcomes that a graph is made from


class Graph(NamedTuple):
    options: np.ndarray  # [places + 2]: those of place s are options[s] to options[s + 1]
    choice: np.ndarray  # [options]: the action or the subgoal
    cost: np.ndarray  # [options]
    outcomes: np.ndarray  # [options + 1], like `options`
    target: np.ndarray  # [outcomes]
    label: np.ndarray  # [outcomes]: an index into `labels`
    chance: np.ndarray  # [outcomes]
    labels: np.ndarray  # all that occur
    inward: np.ndarray  # [places + 2]: the places that lead to s are sources[inward[s] : inward[s + 1]]
    sources: np.ndarray


def tallied(source: np.ndarray, choice: np.ndarray, target: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The distinct outcomes with their counts, in order, `[outcomes, 5]`."""
    rows = np.stack([source, choice, target, label], 1).astype(np.int64)[np.lexsort((label, target, choice, source))]
    starts = np.flatnonzero(np.diff(rows, axis=0, prepend=-1).any(1))
    return np.column_stack([rows[starts], np.diff(starts, append=len(rows))])


def graph_of(outcomes: np.ndarray, places: int, choices: int) -> Graph:
    """`outcomes` are in order, as from `tallied`. Every option costs 1."""
    source, choice, target, label, count = np.ascontiguousarray(outcomes.T)
    in_range = (outcomes >= 0).all() and (source < places).all() and (target <= places).all()
    if not (in_range and (choice < choices).all() and count.all() and (np.diff(source) >= 0).all()):
        raise UserError("The planner's saved graph is damaged.")
    opens = np.diff(source * choices + choice, prepend=-1) != 0
    first, option, nodes = np.flatnonzero(opens), opens.cumsum() - 1, np.arange(places + 2)
    labels, label = np.unique(label, return_inverse=True)
    targets, sources = np.divmod(np.unique(target * (places + 1) + source), places + 1)
    return Graph(
        np.searchsorted(source[first], nodes), choice[first], np.ones(len(first)), np.r_[first, len(source)], target,
        label, count / np.bincount(option, count)[option], labels, np.searchsorted(targets, nodes), sources,
    )  # fmt: skip


@inlined
def _option_cost(g: Graph, costs: np.ndarray, after: np.ndarray, q: int, s: int, option: int) -> float:
    """An option that may change nothing is tried until it does."""
    total, leaves = g.cost[option], 0.0
    for outcome in range(g.outcomes[option], g.outcomes[option + 1]):
        q2, s2 = after[g.label[outcome]], g.target[outcome]
        if q2 != q or s2 != s:
            total += g.chance[outcome] * costs[q2, s2]
            leaves += g.chance[outcome]
    return total / leaves if leaves else costs[q, s] + g.cost[option]


@jit
def think(g: Graph, costs: np.ndarray, after: np.ndarray, q: int) -> None:
    """Value iteration, which lowers row q of `costs` `[states of progress, places + 1]` until no entry falls.

    The row starts as the cost of stopping at each place. `after` gives the row that each label leads to.
    """
    places = len(g.options) - 2
    queue, queued, head, waiting = np.arange(places), np.ones(places, np.bool_), 0, places
    while waiting:
        s = queue[head]
        head, waiting, queued[s] = (head + 1) % places, waiting - 1, False
        least = costs[q, s]
        for option in range(g.options[s], g.options[s + 1]):
            least = min(least, _option_cost(g, costs, after, q, s, option))
        if least < costs[q, s] - TOLERANCE:
            costs[q, s] = least
            for source in g.sources[g.inward[s] : g.inward[s + 1]]:
                if not queued[source]:
                    queue[(head + waiting) % places], queued[source] = source, True
                    waiting += 1


@jit
def option_costs(g: Graph, costs: np.ndarray, after: np.ndarray, q: int, s: int, choices: int) -> np.ndarray:
    """The cost until the end by way of each choice at s. One that was never tried costs twice as much as failing."""
    found = np.full(choices, 2 * GIVE_UP)
    for option in range(g.options[s], g.options[s + 1]):
        found[g.choice[option]] = _option_cost(g, costs, after, q, s, option)
    return found


@jit
def leg(g: Graph, costs: np.ndarray, after: np.ndarray, q: int, s: int) -> np.ndarray:
    """The outcomes that the plan hopes for from s, up to the first that makes progress, or until it stops."""
    path = np.empty(len(g.options), np.int64)
    for length in range(len(path)):
        best, least = -1, costs[q, s] + 2 * TOLERANCE
        for option in range(g.options[s], g.options[s + 1]):
            cost = _option_cost(g, costs, after, q, s, option)
            if cost < least:
                best, least = option, cost
        hoped, likeliest = -1, 0.0
        for outcome in range(g.outcomes[best], g.outcomes[best + 1]) if best >= 0 else range(0):
            if costs[after[g.label[outcome]], g.target[outcome]] < costs[q, s] and g.chance[outcome] > likeliest:
                hoped, likeliest = outcome, g.chance[outcome]
        if hoped < 0:
            return path[:length]
        path[length], s = hoped, g.target[hoped]
        if after[g.label[hoped]] != q:
            return path[: length + 1]
    return path


def costs_to(g: Graph, stops: np.ndarray) -> np.ndarray:
    """With no task but to stop somewhere, at the cost `stops` `[places]`. Gives one row of costs."""
    costs = np.append(stops, GIVE_UP)[None]
    think(g, costs, no_progress(g), 0)
    return costs


def no_progress(g: Graph) -> np.ndarray:
    return np.zeros(len(g.labels), np.int64)
