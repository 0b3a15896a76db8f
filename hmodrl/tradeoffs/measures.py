"""Which return vectors are worth keeping, and how good a set of them is (Hayes et al., 2022)."""

import importlib.util
import math
from typing import Any

import numpy as np

from hmodrl.errors import UserError
from hmodrl.hierarchy.evaluate import Scores
from hmodrl.tradeoffs.limits import ranges
from hmodrl.vector.task import Task, offered

NEGLIGIBLE = 0.01
DIGITS = 6  # returns that agree this far, relative to the largest, are one point
PREFERENCES = 1000  # that stand for all


def horizon(gamma: float, max_steps: int) -> int:
    """The steps after which the discount is negligible."""
    return min(math.ceil(math.log(NEGLIGIBLE, gamma)), max_steps) if 0 < gamma < 1 else max_steps


def undominated(returns: Any) -> list[int]:
    """The indices of the return vectors that no other beats. Of equal ones, the first."""
    if not len(returns):
        return []
    points = np.array(returns, float)
    points = (points / np.maximum(abs(points).max(0), 1e-30)).round(DIGITS)
    firsts = np.sort(np.unique(points, axis=0, return_index=True)[1])
    distinct = points[firsts]
    return [int(index) for index in firsts if (distinct >= points[index]).all(1).sum() == 1]


def preferences(components: int) -> np.ndarray:
    """Always the same draws from the uniform distribution over weights that sum to 1, `[PREFERENCES, components]`."""
    return np.random.default_rng(0).dirichlet(np.ones(components), PREFERENCES)


def expected_utility(front: np.ndarray) -> float:
    """The mean, over preferences, of the best point's weighted return."""
    return float((preferences(front.shape[1]) @ front.T).max(1).mean())


def maximum_utility_loss(front: np.ndarray, best: np.ndarray) -> float:
    """The most that any preference loses by choosing from `front` and not from `best`."""
    weights = np.vstack([preferences(front.shape[1]), np.eye(front.shape[1])])
    return float(((weights @ best.T).max(1) - (weights @ front.T).max(1)).max())


def measures(returns: Any, reference: list[float] | None, best: np.ndarray | None) -> dict[str, Any]:
    """Without a reference point, it lies a tenth of the front's range below its worst values."""
    import moocore  # an extra, which only a front needs

    front = np.array(returns)[undominated(returns)]
    reference = reference or (front.min(0) - 0.1 * ranges(front)).tolist()
    volume = moocore.hypervolume if front.shape[1] <= 8 else moocore.hv_approx  # exact is exponential
    return {
        "hypervolume": float(volume(front, ref=reference, maximise=True)),
        "reference": reference,
        "expected_utility": expected_utility(front),
        "maximum_utility_loss": None if best is None else maximum_utility_loss(front, best),
    }


def require_front(task: Task, reference: list[float] | None) -> None:
    components = task.spaces.rewards
    if not importlib.util.find_spec("moocore"):
        raise UserError("a front needs moocore. Install it with: pip install moocore")
    if components < 2:
        raise UserError("a front needs a vector reward. Try env.id=deep-sea-treasure-v0.")
    if reference is not None and len(reference) != components:
        raise UserError(f"the reward has {components} components, and the reference point has {len(reference)}.")


def describe_front(
    points: list[dict[str, Any]], scores: list[Scores], task: Task, gamma: float, reference: list[float] | None
) -> dict[str, Any]:
    """A summary's entries. `points` are the overrides that give the agents with these `scores`."""
    discounted, plain = ([getattr(one, key).mean(0).tolist() for one in scores] for key in ("discounted", "returns"))
    kept = sorted(undominated(discounted), key=discounted.__getitem__)
    front, returns = [discounted[index] for index in kept], [plain[index] for index in kept]
    return measures(front, reference, true_front(task, gamma)) | {
        "front": front,
        "points": [points[index] for index in kept],
        "plain": {"front": returns} | measures(returns, reference, true_front(task, 1.0)),
        "front_scoring_steps": sum(one.steps for one in scores),
    }


def true_front(task: Task, gamma: float) -> np.ndarray | None:
    """From an environment with a `pareto_front(gamma)` method, as in MO-Gymnasium."""
    with task.open() as env:
        method = offered(env, "pareto_front")
        return np.array(method(gamma), float) if callable(method) else None
