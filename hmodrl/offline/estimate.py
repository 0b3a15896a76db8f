"""A policy's plain return from a dataset alone, by fitted Q evaluation (Le et al., 2019).

Two more components are estimated beside the reward's: the policy's steps, and those of them that the data does not
cover. A network also reads the time, because a return ends at the time limit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hmodrl.data.dataset import STREAMS, Dataset
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.jit import jit
from hmodrl.offline.coverage import covered
from hmodrl.offline.regression import Regression
from hmodrl.spaces import Part

ROUNDS, UPDATES, ROWS = 120, 40, 10_000  # each round fits new targets on some episodes, with this many rows
MOST_ROWS = 500_000  # that are used at all
ENOUGH_EPISODES = 10  # the data covers a time that so many of its episodes reach
COVERAGE, TOLERANCE = 0.9, 0.1  # what a reliable estimate has at least, and how far it may waver
TIME = " time"


@dataclass(frozen=True)
class Estimate:
    mean: np.ndarray  # [components]
    error: np.ndarray  # [components]: how far it wavered among late rounds and networks, and with the starts
    length: float
    coverage: float  # the share of the policy's steps that the data covers
    reliable: bool

    def summary(self, data: Dataset) -> dict[str, Any]:
        """Shaped like the `eval` object of real episodes."""
        found = {"estimated": True, "episodes": 0, "data_episodes": int(data.begun.sum()), "reliable": self.reliable}
        totals = {"return_mean": float(self.mean.sum()), "return_error": float(self.error.sum())}
        vector = {"vector_return_mean": self.mean.tolist(), "vector_return_error": self.error.tolist()}
        names = {"reward_names": list(data.spaces.reward_names)} if data.spaces.reward_names else {}
        return (
            found
            | totals
            | {"coverage": self.coverage, "length_mean": self.length}
            | (vector if data.spaces.rewards else {})
            | names
        )


def usable(data: Dataset, rng: np.random.Generator) -> Dataset:
    """The episodes that an estimate is made from."""
    if data.spaces.branches:
        raise UserError("A return cannot be estimated for actions that have a head for each dimension.")
    if not data.begun.any():
        raise UserError(f"The data {data.name} has no episode from its start.")
    data = data if data.begun.all() else data.episodes(np.flatnonzero(data.begun))
    return data if len(data) <= MOST_ROWS else data.episodes(data.sample(MOST_ROWS, rng))


def choices(hierarchy: Hierarchy, data: Dataset) -> np.ndarray:
    """`[rows]`: what it would do at each observation, having seen the episode so far."""
    found, state = np.zeros(len(data), np.int64), None
    for rows, first, _, idle in data.walk(np.arange(len(data))):
        action, state, _ = hierarchy.step({name: x[rows] for name, x in data.obs.items()}, state, first)
        found[rows[~idle]] = action.reshape(STREAMS)[~idle]
    return found


def estimate(policies: np.ndarray, data: Dataset, rng: np.random.Generator) -> list[Estimate]:
    """`policies` is `[policies, rows]`, from `choices`."""
    copies, horizon = 2 if len(policies) < 3 else 1, data.lengths.max()
    chosen, everywhere = policies.repeat(copies, 0), np.arange(len(data))
    late = data.times >= np.sort(data.lengths)[::-1][:ENOUGH_EPISODES][-1] * (len(data.lengths) >= ENOUGH_EPISODES)
    unseen = ~covered(data, rng) | late[:, None]
    timed_out = (data.times == horizon - 1) & data.acted
    stops, paid = data.terminated | timed_out, np.c_[data.reward, np.ones(len(data)), late].astype(np.float32)

    own = _returns(paid, np.zeros((1, *paid.shape), np.float32), data.acted[None], stops, data.acted)[0]
    scale = np.sqrt((own[data.acted].astype(float) ** 2).mean(0)).astype(np.float32)
    scale[-1], size = scale[-2], paid.shape[1]
    scale[scale == 0] = 1
    parts = data.spaces.parts | {TIME: Part(kind="numbers", shape=(1,))}
    obs = data.obs | {TIME: data.times[:, None].astype(np.float32)}
    q = Regression(parts, obs, data.spaces.actions * size, len(chosen), ROUNDS * UPDATES, rng)
    strays = unseen[everywhere, chosen] & ~late & data.acted

    def of(outputs: Tensor, actions: np.ndarray) -> Tensor:
        index = torch.from_numpy(actions)[..., None, None].expand(*outputs.shape[:2], 1, size)
        return outputs.unflatten(2, (-1, size)).gather(2, index)[:, :, 0]

    def sweep(episodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their rows, the targets of the data's actions there, and the policies' values."""
        rows = data.rows_of(episodes)
        values = q.predict(rows, lambda outputs, piece: of(outputs, chosen[:, piece])) * scale
        values[..., -1] = np.where(strays[:, rows], 1 + values[..., -1], values[..., -1])
        follows = (chosen[:, rows] == data.choices[rows]) & data.acted[rows]
        targets = _returns(paid[rows], values, follows, stops[rows], data.acted[rows])
        return rows, targets, np.where(follows[..., None], targets, values)

    found = []
    for done in range(ROUNDS):
        rows, targets, values = sweep(data.sample(ROWS, rng))
        acted = data.acted[rows]
        steps, labels = rows[acted], torch.from_numpy((targets[:, acted] if done else own[None, rows[acted]]) / scale)

        def squared_error(outputs: Tensor, places: np.ndarray, steps: Any = steps, labels: Any = labels) -> Tensor:
            return (of(outputs, data.choices[steps[places]]) - labels[:, places]).square().mean((1, 2)).sum()

        q.fit(steps, squared_error, UPDATES)
        if done >= 0.7 * ROUNDS and (ROUNDS - 1 - done) % 7 == 0:
            rows, _, values = sweep(data.sample(10 * ROWS, np.random.default_rng(0)))
            found.append(values[:, data.times[rows] == 0])
    at_starts = np.array(found, float).reshape(len(found), len(policies), copies, -1, size)
    return [_concluded(at_starts[:, index], scale[:-2]) for index in range(len(policies))]


def _concluded(at_starts: np.ndarray, scale: np.ndarray) -> Estimate:
    """From values `[rounds, copies, starts, components + 2]`."""
    each = at_starts.mean(2)
    mean, wavering = each[len(each) // 2 :].mean((0, 1)), np.ptp(each, axis=(0, 1)) / 2
    error = (wavering + 2 * at_starts[-1, 0].std(0) / at_starts.shape[2] ** 0.5)[:-2]
    length = max(float(mean[-2]), 1.0)
    coverage = float(np.clip(1 - mean[-1] / length, 0, 1))
    settled = (error <= TOLERANCE * np.maximum(abs(mean[:-2]), scale)).all() and wavering[-2] <= TOLERANCE * length
    return Estimate(mean[:-2], error, length, coverage, bool(coverage >= COVERAGE and settled))


@jit
def _returns(
    paid: np.ndarray, values: np.ndarray, follows: np.ndarray, stops: np.ndarray, acted: np.ndarray
) -> np.ndarray:
    """`[policies, rows, components]`: the data's rewards while a policy `follows` it, and then its `values`."""
    found = np.zeros_like(values)
    for policy in range(len(values)):
        for row in range(len(paid) - 2, -1, -1):
            after = found[policy, row + 1] if follows[policy, row + 1] else values[policy, row + 1]
            for k in range(paid.shape[1] if acted[row] else 0):
                found[policy, row, k] = paid[row, k] + (0 if stops[row] else after[k])
    return found
