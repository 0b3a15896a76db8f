"""The RGoal table: its layout, its first values and its masks."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hmodrl.errors import UserError
from hmodrl.machine import free_memory, require_saved

NO_ROUTE = -1e6  # the value, before planning, of a route that is not known


class Table(NamedTuple):
    """The paper's M(s, g, a) and its constants, in a form that compiled code accepts.

    Subgoals and goals are indices into `landmarks`. Action `moves + m` is G_m, "make landmark m the
    subgoal". An entry of −∞ is masked: it is never chosen and never changes.
    """

    M: np.ndarray  # [states, landmarks, moves + subgoal actions]
    landmarks: np.ndarray  # [landmarks], the state of each
    moves: int
    alpha: float = 0.1
    beta: float = 1.0  # infinite for the greedy policy
    switch_reward: float = -1.0  # the paper's R_G


def check_fits(*shape: int) -> None:
    """Refuse a table of this shape, in 8-byte entries, if it would take over half the free memory."""
    size, free = 8 * float(np.prod(shape, dtype=float)), free_memory()
    if size > free / 2:
        raise UserError(
            f"A table of {' × '.join(f'{n:,}' for n in shape)} entries needs {size / 1e9:,.1f} GB. "
            f"The limit is half of the {free / 1e9:.1f} GB free. Use fewer states or fewer landmarks."
        )


def new_table(
    states: int,
    landmarks: Sequence[int] | np.ndarray,
    moves: int,
    initial: float = -50.0,
    subgoals: bool = True,
    rng: np.random.Generator | None = None,
) -> Table:
    """A table at `initial`, less a noise of up to 0.01 from `rng`. Without `subgoals` it is plain Sarsa's."""
    marks = np.array(landmarks, np.int64)
    if not len(marks) or len(set(marks)) < len(marks) or marks.min() < 0 or marks.max() >= states:
        raise UserError(f"Landmarks must be one or more different states, 0 to {states - 1}: not {landmarks}.")
    shape = (states, len(marks), moves + subgoals * len(marks))
    check_fits(*shape)
    require_saved(np.prod(shape, dtype=float))
    M = np.zeros(shape) if rng is None else rng.uniform(-0.01, 0, shape)
    M += initial
    M[~np.isin(np.arange(states), marks), :, moves:] = -np.inf
    M[marks, np.arange(len(marks))] = 0
    return Table(M, marks, moves)


def restrict(table: Table, children: Mapping[int, Sequence[int]]) -> None:
    """Mask the table to a MAXQ task graph: under subgoal g, only the actions `children[g]` remain."""
    states, subgoals, actions = table.M.shape
    for g, allowed in children.items():
        if not 0 <= g < subgoals or not all(0 <= a < actions for a in allowed):
            raise UserError(f"A mask takes subgoals below {subgoals} and actions below {actions}: not {g}: {allowed}.")
        if not any(a < table.moves for a in allowed) and states > subgoals:
            raise UserError(f"The mask leaves subgoal {g} no move, and only moves are open away from landmarks.")
        away = np.arange(states) != table.landmarks[g]
        table.M[np.ix_(away, np.array([g]), np.setdiff1d(np.arange(actions), allowed))] = -np.inf
