"""Answers a preference, and any floors, from the policies that a layer has been checked with."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from hmodrl import kinds, settings
from hmodrl.abam.mixture import Mixture, Policy
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.objectives.preference import as_floors, as_weights, component_names
from hmodrl.objectives.reward import RewardObjective
from hmodrl.spaces import Spaces
from hmodrl.tradeoffs.limits import best_mixture

CONFIDENCE = 0.95  # two-sided for an interval, and one-sided for a floor


class Unmet(UserError):
    """Floors that no mixture of the checked policies is known to keep."""


@dataclass(frozen=True)
class Expectation:
    """The mean episode return of each component, with its 95% confidence interval.

    They are NaN if the policy has not been checked as it now is, and the interval is infinite after one episode.
    """

    names: list[str]
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    policies: dict[str, float]  # by the modules that it opens, the share of the episodes that each plays
    estimated: bool = False  # from data, and not measured on episodes

    def __repr__(self) -> str:
        acting = ", ".join(f"{name} in {share:.0%} of the episodes" for name, share in self.policies.items())
        if np.isnan(self.mean).any():
            return f"{acting}, unchecked"
        acting += ", estimated from data" * self.estimated
        rows = zip(self.names, self.mean, self.low, self.high, strict=True)
        return "\n".join([acting, *(f"  {name}: {x:.4g} ({low:.4g} to {high:.4g})" for name, x, low, high in rows)])

    def summary(self) -> dict[str, Any]:
        """As JSON, which has null for what is not known."""
        arrays = {key: getattr(self, key).tolist() for key in ("mean", "low", "high")}
        found = {key: [x if math.isfinite(x) else None for x in values] for key, values in arrays.items()}
        return found | {"policies": self.policies} | ({"estimated": True} if self.estimated else {})


def checked_layer(hierarchy: Hierarchy) -> Layer | None:
    return next((layer for layer in hierarchy.layers if layer.checked), None)


def prefer(
    hierarchy: Hierarchy, spaces: Spaces, preference: Any = None, at_least: Any = None, point: int | None = None
) -> Expectation:
    """From the next step, act by the best checked policy, or by number `point`. A refusal changes nothing."""
    weights, floors = as_weights(preference, spaces), as_floors(at_least, spaces)
    layer, names = checked_layer(hierarchy), component_names(spaces)
    if layer is None or layer.checked is None:
        raise UserError(
            "This agent has no checked policies for a preference to choose from. "
            "Train it with experiment=per_objective or pareto, or add a stage of kind check."
        )
    offered = {index: policy for index, policy in usable(layer).items() if point in (None, index)}
    if not offered:
        raise UserError(f"Every checked policy of {layer.name} needs a module that is closed or gone.")
    policies = list(offered.values())
    if any(len(policy.returns) != len(names) for policy in policies):
        raise UserError(f"The policies were checked on another reward than this one of {len(names)} components.")
    returns = np.array([policy.returns for policy in policies])
    known = layer.checked.fingerprint == fingerprint(hierarchy)
    if np.isfinite(floors).any() and not (known and min(policy.episodes for policy in policies) > 1):
        why = "too few episodes were checked: give the run more steps" if known else "it has changed since its check"
        raise Unmet(f"at_least cannot be promised of this agent, because {why}.")

    said = weights * say_of(layer, len(names))
    choice = best_mixture(returns, margins_of(policies, CONFIDENCE), said if said.any() else weights, floors)
    if not choice.met:
        nearest = ", ".join(f"{n}: {_down(x)}" for n, x in zip(names, choice.floors, strict=True) if x > -math.inf)
        raise Unmet(f"at_least cannot be met by the checked policies. The nearest that can is {{{nearest}}}.")
    acting = np.flatnonzero(choice.shares)
    shares, keys = choice.shares[acting], np.array(list(offered))[acting]
    layer.mixture = Mixture([runnable(offered[key], layer, str(key)) for key in keys], shares.tolist())

    mean = shares @ returns[acting] if known and policies[0].episodes else np.full(len(names), np.nan)
    width = shares @ margins_of(policies, (1 + CONFIDENCE) / 2)[acting]  # they met the same episodes, so errors add
    labels: dict[str, float] = {}
    for key, share in zip(keys, shares.tolist(), strict=True):
        label = " + ".join(opened(offered[key]))
        labels[f"{label} ({key})" if label in labels else label] = share
    return Expectation(names, mean, mean - width, mean + width, labels, layer.checked.estimated)


def usable(layer: Layer) -> dict[int, settings.Policy]:
    """By number, the checked policies that need no module which is closed or gone."""
    names = {member.name for member in layer.members if member.settings.threshold != "closed"}
    return {i: x for i, x in enumerate(layer.checked.policies if layer.checked else ()) if set(opened(x)) <= names}


def alone(name: str) -> dict[str, Any]:
    """The policy in which only this module is open."""
    return {"modules": {name: {}}}


def unchecked(layer: Layer, spaces: Spaces) -> list[dict[str, Any]]:
    """Each module alone, with returns such that a preference chooses the one whose weighting is nearest in angle."""
    components, found = max(spaces.rewards, 1), []
    for member in layer.members:
        weights = weighting(member, components)
        direction = np.zeros(components) if weights is None else weights / (np.linalg.norm(weights) or 1)
        found.append(alone(member.name) | {"returns": direction.tolist(), "errors": [0.0] * components})
    return found


def opened(policy: settings.Policy) -> list[str]:
    return [name for name, module in policy.modules.items() if module.threshold != "closed"]


def runnable(policy: settings.Policy, layer: Layer, key: str) -> Policy:
    places = [policy.modules.get(name, settings.Place(threshold="closed")) for name in layer.names]
    arbiter = None
    if policy.connection:
        where = f"layers.{layer.name}.checked"
        arbiter = kinds.make(kinds.find("arbiter", policy.connection.kind, where), policy.connection.args, where)
    return Policy(
        f"policy{key}",
        np.array([settings.level(place.threshold) for place in places], np.float32),
        np.array([[place.weight] for place in places], np.float32),
        np.argsort([-place.priority for place in places], kind="stable"),
        arbiter,
    )


def weighting(member: Member, components: int) -> np.ndarray | None:
    """What a module is paid, as weights on the reward, if it is paid so. Components added since count as 0."""
    objective = member.objective
    if not isinstance(objective, RewardObjective):
        return None
    if isinstance(objective.weights, list):
        return np.array([*objective.weights, *[0.0] * components])[:components]
    try:
        return objective.weighting
    except UserError:  # a frozen module can serve where its component is gone
        return None


def is_preference(weights: np.ndarray | None) -> bool:
    return weights is not None and weights.min() >= 0 and bool(weights.any())


def fingerprint(hierarchy: Hierarchy) -> int:
    """Changes with any parameter, weight or threshold that could make a checked policy act otherwise."""
    found = 0
    for member in (member for layer in hierarchy.layers for member in layer.members):
        found = zlib.crc32(repr((member.name, member.settings.threshold, member.settings.weight)).encode(), found)
        for name in sorted(member.weights):
            found = zlib.crc32(np.ascontiguousarray(member.weights[name]).data, found)
    return found


def say_of(layer: Layer, components: int) -> np.ndarray:
    """The `weight` of a component's own module multiplies the preference for it, and closing the module makes it 0."""
    say = np.ones(components)
    for member in layer.members:
        own = weighting(member, components)
        if own is not None and getattr(member.objective, "component", None) is not None:
            say[own > 0] = member.settings.weight * (member.settings.threshold != "closed")
    return say


def margins_of(policies: list[settings.Policy], level: float) -> np.ndarray:
    """Student's t times the standard error, `[policies, components]`."""
    episodes = np.array([[policy.episodes] for policy in policies])
    margins = stdtrit(np.maximum(episodes - 1, 1), level) * np.array([policy.errors for policy in policies])
    return np.where(episodes > 1, margins, np.inf)


def _down(value: float) -> float:
    """Rounded down to four digits, so that a floor can be typed back."""
    step = 10.0 ** (math.floor(math.log10(abs(value))) - 3) if value else 1.0
    return float(f"{math.floor(value / step + 1e-4) * step:.4g}")
