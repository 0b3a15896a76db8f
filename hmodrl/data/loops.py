"""Finds out from a replay buffer whether repeating oneself can be of any use to a module."""

import numpy as np

from hmodrl.data.replay import GREEDY, NEXT, NONE, PREVIOUS, REACHED, REWARD, Replay
from hmodrl.hierarchy.fatigue import MAX_GAMMA, WINDOW, fingerprints
from hmodrl.jit import jit

ROWS, NUMBERS = 30_000, 2**24  # the latest rows that are looked at, and the most numbers in them
FEWEST_LOOPS = 5
MOST_ESCAPES = 0.1  # for each loop. With more, repeating is how one gets on: on ice, or in a long plain corridor


def loop_values(replay: Replay, gammas: list[float], steered: bool, acts: bool = True) -> list[float | None]:
    """For each module, the most that looping for ever can pay. None for one that must never tire of a choice.

    That includes one whose objective is reached by staying. Unless it is `steered` by a layer above, which can call it
    off, it includes one whose objective is reached by any repeated step. Unless it `acts` on the environment,
    the modules below may end its loops, which says nothing of their use.
    """
    parts = [array for name, array in replay.arrays.items() if name.startswith("obs.")]
    count = min(len(replay), ROWS, NUMBERS // sum(part[0].size for part in parts))
    rows, seen = np.arange(replay.written - count, replay.written) % replay.size, np.full(replay.size, np.nan)
    seen[rows] = fingerprints([part[rows] for part in parts]) if count else 0
    found = _count(replay.links, replay.actions[:, 0], replay.outcomes, seen, rows, steered)
    return [
        None
        if loops < FEWEST_LOOPS or (acts and escapes > MOST_ESCAPES * loops) or np.isinf(paid)
        else paid / (1 - min(gamma, MAX_GAMMA))
        for (loops, escapes, paid), gamma in zip(found.tolist(), gammas, strict=True)
    ]


@jit
def _count(
    links: np.ndarray, actions: np.ndarray, outcomes: np.ndarray, seen: np.ndarray, rows: np.ndarray, steered: bool
) -> np.ndarray:
    """For each module: its own loops, the times that one ended by itself, and the most that any repeated step paid."""
    found = np.zeros((outcomes.shape[2], 3))
    found[:, 2] = -np.inf
    for row in rows:
        repeats, escaped, at = 0, False, row
        for _ in range(WINDOW if links[row, NEXT] != NONE else 0):
            earlier = links[at, PREVIOUS]
            if links[earlier, NEXT] != at:  # the episode's start, or a row that has been written over
                break
            if seen[earlier] == seen[row] and actions[earlier] == actions[row]:
                escaped = escaped or (repeats == 0 and seen[at] != seen[links[row, NEXT]])
                repeats += 1
            at = earlier
        for m in range(len(found) if repeats else 0):
            if not outcomes[row, REACHED, m]:
                found[m, 2] = max(found[m, 2], outcomes[row, REWARD, m])
            elif not steered or seen[links[row, NEXT]] == seen[row]:
                found[m, 2] = np.inf
            if outcomes[row, GREEDY, m] and repeats > 1:
                found[m, 0] += repeats == 2
                found[m, 1] += escaped
    return found
