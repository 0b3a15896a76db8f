"""The p of `A ← λ·A + p`: how strongly each module wants control, from 0 to 1.

`q` is `[envs, modules, actions]`: action values in units of each module's spread, with each module's best at 0.
"""

from hmodrl.abam.arbiters import FORBIDDEN
from hmodrl.arrays import Array, count_to, floats, largest, namespace, summed

OWN_SAY = 1e-3  # in a tie-break, where it settles only what the other modules leave open


def selection_probability(q: Array, temperature: float) -> Array:
    """The softmax over each module's actions, `[envs, modules, actions]`."""
    weights = namespace(q).exp(q / temperature)
    return weights / summed(weights, -1)


def proposals(q: Array, is_open: Array, indifference: float) -> Array:
    """What each module would do in control, `[envs, modules]`.

    Among the actions within `indifference` of its best, it takes the one that the other open modules like best.
    """
    if q.shape[1] == 1:
        return q.argmax(2)
    voiced = q * is_open[..., None]
    liking = summed(voiced, 1) - voiced + OWN_SAY * q
    return namespace(q).where(q >= -indifference, liking, FORBIDDEN).argmax(2)


def regret(q: Array, proposed: Array, is_open: Array) -> Array:
    """What each module loses if its worst open rival acts, squashed by 1 − e^(−x), `[envs, modules]`."""
    xp = namespace(q)
    wants = floats((proposed[..., None] == count_to(q.shape[2], q)) & is_open[..., None])
    a_rival_wants = summed(wants, 1) > wants
    return 1 - xp.exp(-largest(xp.where(a_rival_wants, -q, 0.0))[..., 0])
