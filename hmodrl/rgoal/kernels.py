"""RGoal's algorithm, compiled. The names are the paper's: state s, subgoal g, global goal G, action a.

Everything compiled that calls these kernels is in this file, because numba's cache of a function does not
notice a change in another file.
"""

import numpy as np
from numpy.random import Generator

from hmodrl.jit import inlined, jit
from hmodrl.rgoal.table import Table

MAX_SWITCHES = 1000  # in a row: a greedy policy that is not learning could otherwise switch for ever


@inlined
def _best(row: np.ndarray) -> int:
    best = 0
    for a in range(1, len(row)):
        if row[a] > row[best]:
            best = a
    return best


@inlined
def choose(row: np.ndarray, beta: float, rng: Generator) -> int:
    """Draw an action from π, the softmax of β·`row`."""
    best = _best(row)
    if beta == np.inf:
        return best
    total = 0.0
    for m in row:
        if m > -np.inf:
            total += np.exp(beta * (m - row[best]))
    left = rng.random() * total
    for a in range(len(row)):
        if row[a] > -np.inf:
            left -= np.exp(beta * (row[a] - row[best]))
            if left < 0:
                return a
    return best


@jit
def value(row: np.ndarray, beta: float) -> float:
    """Σ π(a)·`row`[a]. For the row M(g, G, ·) this is V_G(g)."""
    top = row[_best(row)]
    if beta == np.inf or top == -np.inf:
        return top
    total = weighted = 0.0
    for m in row:
        if m > -np.inf:
            weight = np.exp(beta * (m - top))
            total += weight
            weighted += weight * m
    return weighted / total


@inlined
def update(t: Table, s: int, g: int, a: int, r: float, s2: int, g2: int, a2: int, G: int, alpha: float) -> None:
    """M(s, g, a) += α·(r + M(s′, g′, a′) − M(s, g, a) + V_G(g′) − V_G(g)), unless s = g."""
    if s == t.landmarks[g] or t.M[s, g, a] == -np.inf:
        return
    error = r + t.M[s2, g2, a2] - t.M[s, g, a]
    if g2 != g:
        error += value(t.M[t.landmarks[g2], G], t.beta) - value(t.M[t.landmarks[g], G], t.beta)
    t.M[s, g, a] += alpha * error


@jit
def switch(t: Table, s: int, g: int, m: int, G: int, rng: Generator) -> int:
    """Take G_m, learn from it, and return the next action."""
    a2 = t.moves + G if s == t.landmarks[m] else choose(t.M[s, m], t.beta, rng)
    if t.alpha:
        update(t, s, g, t.moves + m, t.switch_reward, s, m, a2, G, t.alpha)
    return a2


@inlined
def settle(t: Table, s: int, g: int, a: int, G: int, rng: Generator) -> tuple[int, int]:
    """Take subgoal actions, starting with `a`, until a move is chosen. Returns the subgoal and that move."""
    for _ in range(MAX_SWITCHES):
        if a < t.moves:
            return g, a
        g, a = a - t.moves, switch(t, s, g, a - t.moves, G, rng)
    return G, choose(t.M[s, G, : t.moves], t.beta, rng)


@jit
def decide(t: Table, s: int, g: int, G: int, rng: Generator) -> tuple[int, int]:
    """The subgoal and the move at s ≠ G. An episode starts with g = G, and returns to it on reaching g."""
    if s == t.landmarks[g]:
        g = G
    return settle(t, s, g, choose(t.M[s, g], t.beta, rng), G, rng)


@inlined
def learn(t: Table, s: int, g: int, a: int, r: float, s2: int, G: int, rng: Generator) -> tuple[int, int]:
    """Learn from a real move. Returns the next subgoal and move, which mean nothing once s′ = G."""
    arrived = s2 == t.landmarks[g]
    a2 = 0 if arrived else choose(t.M[s2, g], t.beta, rng)  # M is 0 for every action where s = g
    update(t, s, g, a, r, s2, g, a2, G, t.alpha)
    if s2 == t.landmarks[G]:
        return G, 0
    return decide(t, s2, g, G, rng) if arrived else settle(t, s2, g, a2, G, rng)


@jit
def think(t: Table, s: int, G: int, steps: int, rng: Generator) -> int:
    """One episode in think mode, cut off after `steps` moves. Returns the number of moves imagined.

    An imagined move jumps to the subgoal and teaches nothing. Only the subgoal actions between moves learn.
    """
    for step in range(steps):
        if s == t.landmarks[G]:
            return step
        g, _ = decide(t, s, G, G, rng)
        s = t.landmarks[g]
    return steps


@jit
def think_between_landmarks(t: Table, steps: int, rng: Generator) -> None:
    """The paper's thinking phase: episodes between random landmarks, for `steps` imagined moves."""
    count = len(t.landmarks)
    while steps > 0 and count > 1:
        steps -= think(t, t.landmarks[rng.integers(0, count)], int(rng.integers(0, count)), steps, rng)


@jit
def run(t: Table, successors: np.ndarray, rewards: np.ndarray, pairs: np.ndarray, steps: int, rng: Generator) -> int:
    """Learn for `steps` moves of a tabulated environment, `[states, moves]`. Returns the episodes finished.

    Each episode draws its (start state, goal) from the rows of `pairs`.
    """
    episodes = 0
    while steps > 0:
        s, G = pairs[rng.integers(0, len(pairs))]
        g, a = decide(t, s, G, G, rng)
        while s != t.landmarks[G] and steps > 0:
            s2 = successors[s, a]
            g, a = learn(t, s, g, a, rewards[s, a], s2, G, rng)
            s, steps = s2, steps - 1
        episodes += s == t.landmarks[G]
    return episodes


@jit
def sweep(t: Table, successors: np.ndarray, counts: np.ndarray, rewards: np.ndarray, limit: int) -> None:
    """Replay remembered moves, `[states, moves, outcomes]`, for every landmark until no value rises.

    Each outcome's step size is its share of the count so far, which makes the entry their weighted mean.
    An outcome that stays in place must come first, as it reads the entry.
    """
    states = len(successors)
    for g in range(len(t.landmarks)):
        for turn in range(limit):
            change = 0.0
            for i in range(states):
                s = i if turn % 2 else states - 1 - i
                for a in range(t.moves):
                    before, seen = t.M[s, g, a], 0
                    for k in range(counts.shape[2]):
                        if counts[s, a, k]:
                            s2, seen = successors[s, a, k], seen + counts[s, a, k]
                            a2 = _best(t.M[s2, g])
                            update(t, s, g, a, rewards[s, a, k], s2, g, a2, g, counts[s, a, k] / seen)
                    if before > -np.inf:
                        change = max(change, t.M[s, g, a] - before)
            if change < 1e-7:
                break


@jit
def think_through(t: Table, arrivals: np.ndarray, rewards: np.ndarray, rng: Generator) -> None:
    """Plan on a table whose states are its landmarks and whose one move is "head for the subgoal".

    From s, heading for g next meets landmark `arrivals[s, g]` (−1 if none) and earns `rewards[s, g]`.
    Think mode's subgoal step is taken for every start, goal and subgoal until no value rises.
    """
    for _ in range(len(t.landmarks) + 1):
        before = t.M.copy()
        for s, m in zip(*np.nonzero(arrivals >= 0)):  # noqa: B905 (numba's zip has no `strict`)
            s2 = arrivals[s, m]
            update(t, s, m, 0, rewards[s, m], s2, m, _best(t.M[s2, m]), m, 1.0)
            for G in range(len(t.landmarks)):
                if m != G:
                    switch(t, s, G, m, G, rng)
        if (t.M - before).max() < 1e-7:
            return
