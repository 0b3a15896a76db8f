"""Which actions a dataset covers at each of its observations, as in discrete BCQ (Fujimoto et al., 2019).

And which observations are outlying. There only its own policy is trusted, as in SPIBB (Laroche et al., 2019).
"""

import numpy as np
import torch
from torch import Tensor

from hmodrl.data.dataset import Dataset
from hmodrl.offline.regression import Regression
from hmodrl.spaces import MASK

UPDATES = 2000
RAREST = 0.005  # the share of the data's own choices that count as too rare
MOST = 0.3  # an action that is this likely, beside the likeliest, is always covered
REFERENCES, NEIGHBOURS = 1024, 4  # the observations that distances are measured to, and how many of them count
EDGE, FAR = 0.03, 1.5  # at most this share of the rows is outlying, each at least so many median distances away
SAME = 0.05  # in standard deviations. Rounding alone puts equal observations some way apart


def covered(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """`[rows, actions]`: true for those that the data's policy is as likely to take as its own rarest choices.

    So narrow data covers little beyond what it did, and data that explored covers nearly everything.
    """
    sizes, steps = data.spaces.branches or (data.spaces.actions,), np.flatnonzero(data.acted)
    taken = data.choices.reshape(len(data), -1) + np.cumsum([0, *sizes[:-1]])
    updates = min(UPDATES, 100 + len(steps) // 4)
    policy = Regression(data.spaces.parts, data.obs, data.spaces.actions, 1, updates, rng)

    def by_branch(logits: Tensor, rows: np.ndarray) -> tuple[Tensor, ...]:
        return (logits.where(torch.from_numpy(data.obs[MASK][rows]), -1e4) if MASK in data.obs else logits).split(
            sizes, 2
        )

    def cross_entropy(logits: Tensor, places: np.ndarray) -> Tensor:
        logs = torch.cat([branch.log_softmax(2) for branch in by_branch(logits, steps[places])], 2)
        return -logs[0].gather(1, torch.from_numpy(taken[steps[places]])).mean()

    def beside_the_likeliest(logits: Tensor, rows: np.ndarray) -> Tensor:
        return torch.cat([(branch - branch.amax(2, keepdim=True)).exp() for branch in by_branch(logits, rows)], 2)

    policy.fit(steps, cross_entropy, updates)
    ratios = policy.predict(np.arange(len(data)), beside_the_likeliest)[0]
    found = ratios >= np.clip(np.quantile(ratios[steps[:, None], taken[steps]], RAREST), 1e-6, MOST)
    found[steps[:, None], taken[steps]] = True
    return found


def outlying(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """`[rows]`: true at the thin edge of the data, by the distance to the nearest of some other observations."""
    parts = [data.obs[name] for name, part in data.spaces.parts.items() if part.kind == "numbers"]
    if not parts or len(data) < REFERENCES:
        return np.zeros(len(data), bool)

    def numbers(rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.hstack([part[rows].reshape(len(rows), -1) for part in parts]))

    others = numbers(rng.choice(len(data), REFERENCES, replace=False))
    mean, deviation = others.mean(0), others.std(0).clamp(min=1e-9)
    others = ((others - mean) / deviation).float()
    distances = np.concatenate([
        torch.cdist(((numbers(rows) - mean) / deviation).float(), others).topk(NEIGHBOURS, largest=False)[0].mean(1)
        for rows in np.array_split(np.arange(len(data)), len(data) // REFERENCES)
    ])  # fmt: skip
    return distances > max(np.quantile(distances, 1 - EDGE), FAR * np.median(distances), SAME)
