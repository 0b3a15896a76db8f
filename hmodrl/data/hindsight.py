"""Hindsight replay (Andrychowicz et al., 2017): decisions are told again, with goals that came after them."""

from collections.abc import Callable

import numpy as np

from hmodrl.arrays import Observation
from hmodrl.data.collector import Collector, Decision
from hmodrl.data.replay import NEXT, NONE, Replay
from hmodrl.objectives import Transition

REACHED = "reached"  # the event in a retold step's `info`
LENGTH = 4  # decisions that are told with one goal


def later(replay: Replay, rows: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """The row so many `decisions` after each of `rows`, or the last of its episode."""
    for taken in range(decisions.max()):
        following = replay.links[rows, NEXT]
        rows = np.where((following != NONE) & (taken < decisions), following, rows)
    return rows


def retell(
    memory: Replay, rows: np.ndarray, collector: Collector, seen: Callable[[np.ndarray], Observation],
    outcome: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> None:  # fmt: skip
    """Give `collector` a short episode from each of `memory`'s `rows`, which must have a next one.

    `seen(rows)` is the observation with the new goal. `outcome(rows, next rows)` says whether each decision reached
    that goal, and whether it terminated.
    """
    idle, obs, nobody = np.zeros(len(rows), bool), seen(rows), np.zeros(len(rows), np.int64)
    values = np.zeros((len(rows), collector.columns.max() + 1, collector.members[0].spaces.actions), np.float32)
    offsets = np.cumsum([0, *collector.members[0].spaces.branches[:-1]])
    for told in range(LENGTH):
        following = np.where(idle, rows, memory.links[rows, NEXT])
        (reached, terminated), next_obs = outcome(rows, following), seen(following)
        ended = ~idle & (reached | (memory.links[following, NEXT] == NONE) | (told == LENGTH - 1))
        action, infos = memory.actions[rows] - offsets, tuple({REACHED: x} for x in reached.tolist())
        reward, first = memory.rewards[rows].astype(float), np.full(len(rows), told == 0)
        step = Transition(obs, action, next_obs, reward, terminated & ended, ended, infos, first, idle)
        collector.add(step, Decision(action, values, nobody))
        rows, obs, idle = following, next_obs, idle | ended
