"""Weightings of a vector reward, and floors on its returns, as arrays."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from hmodrl.errors import UserError, choices
from hmodrl.spaces import Spaces

POOL = 4096  # the random weightings from which `spread` picks


def component_names(spaces: Spaces) -> list[str]:
    return list(spaces.reward_names) or [f"reward{index}" for index in range(max(spaces.rewards, 1))]


def as_weights(preference: Any, spaces: Spaces) -> np.ndarray:
    """`[components]`, from a list or from a dict by name or number. With no preference, the plain sum."""
    count = max(spaces.rewards, 1)
    if preference is None:
        return np.ones(count)
    if not isinstance(preference, Mapping):
        listed = np.array(preference, object)
        if listed.shape != (count,):
            names = ", ".join(component_names(spaces))
            raise UserError(f"preference={preference!r:.60}: give {count} weights, one for each of {names}.")
        preference = dict(enumerate(listed))
    weights = _by_component(preference, spaces, "preference", 0.0)
    if weights.min() < 0 or not weights.any():
        raise UserError(
            f"preference={weights.tolist()}: weights are 0 or more, and not all 0. "
            "More of a reward is always better, so a cost is a negative reward."
        )
    return weights


def as_floors(at_least: Any, spaces: Spaces) -> np.ndarray:
    """`[components]`, from a dict by name or number. It is −∞ where there is no floor."""
    if not isinstance(at_least, Mapping | None):
        raise UserError(f"at_least={at_least!r:.60}: give a floor for each component that has one, as in {{1: -2.0}}.")
    return _by_component(at_least or {}, spaces, "at_least", -math.inf)


def _by_component(given: Mapping[Any, Any], spaces: Spaces, where: str, default: float) -> np.ndarray:
    names = component_names(spaces)
    places = {key: index for index in range(len(names)) for key in (str(index), f"reward{index}")}
    places |= {name: index for index, name in enumerate(names)}
    found: dict[int, float] = {}
    for key, value in given.items():
        if (index := places.get(str(key))) is None:
            raise UserError(f"{where}: the reward has no component {key!r}. {choices(str(key), names)}")
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise UserError(f"{where}: {names[index]} needs a finite number, and has {value!r:.40}.")
        if index in found:
            raise UserError(f"{where} names {names[index]} twice.")
        found[index] = float(value)
    return np.array([found.get(index, default) for index in range(len(names))])


def spread(components: int, count: int) -> np.ndarray:
    """`count` weightings that sum to 1: the equal one, then each as far as can be from those before and the corners."""
    pool = np.random.default_rng(0).dirichlet(np.ones(components), POOL)
    pool[pool < 0.3 / components] = 0  # limits and simple preferences leave components out altogether
    pool /= pool.sum(1, keepdims=True)
    distances = ((pool[:, None] - np.eye(components)) ** 2).sum(2).min(1)
    found = [np.full(components, 1 / components)]
    while len(found) < count:
        distances = np.minimum(distances, ((pool - found[-1]) ** 2).sum(1))
        found.append(pool[distances.argmax()])
    return np.array(found[:count])
