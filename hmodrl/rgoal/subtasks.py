"""State abstraction for tasks like Taxi: walk to a landmark, do something there, and repeat.

A state is a cell and a task. Moves change only the cell, so one RGoal table serves every task. The other
actions, the deeds, matter only on landmarks. As in RGoal's own decomposition, the value of heading for
landmark g is M(cell, g, a) plus the value from g on, here the best `completion[task, g, deed]`.
"""

import numpy as np

from hmodrl.rgoal.table import NO_ROUTE, Table

DONE, UNTRIED = -1, -2  # in place of a next task


def complete(table: Table, next_tasks: np.ndarray, rewards: np.ndarray, untried: float) -> np.ndarray:
    """The return from doing each deed and then acting best, `[tasks, landmarks, deeds]` like the arguments.

    A deed that was never tried is worth `untried`: a high value explores, and `NO_ROUTE` avoids it.
    """
    travel = table.M[table.landmarks].max(2)  # [from, to]
    completion = np.full(rewards.shape, NO_ROUTE)
    here = np.arange(len(travel))[:, None]
    for _ in range(rewards.size):
        onward = (travel + completion.max(2)[:, None]).max(2)  # [tasks, landmarks]
        after = np.where(next_tasks == DONE, 0, onward[next_tasks.clip(0), here])
        completion, before = np.where(next_tasks == UNTRIED, untried, rewards + after), completion
        if (completion <= before).all():
            break
    return completion


def action_values(table: Table, completion: np.ndarray, cell: np.ndarray, task: np.ndarray) -> np.ndarray:
    """The values of the moves and then the deeds, `[envs, moves + deeds]`."""
    underfoot = (cell[:, None] == table.landmarks)[..., None]  # [envs, landmarks, 1]
    by_way_of = table.M[cell] + completion[task].max(2, keepdims=True)
    moves = np.where(underfoot, 2 * NO_ROUTE, by_way_of).max(1)
    deeds = np.where(underfoot, completion[task], 3 * NO_ROUTE).max(1)
    return np.concatenate([moves, deeds], 1)
