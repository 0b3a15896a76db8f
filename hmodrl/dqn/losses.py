"""The equations of deep Q-learning, each a pure function of tensors.

    y = R + γⁿ · Q⁻(s′, argmax Q(s′, ·))          the TD target, where Q⁻ is the target network
    L = mean ½ · (Q(s, a) − y)²                   the loss

Leading axes are free. In the update they are `[modules, batch]`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

BETA1, BETA2 = 0.9, 0.999


def td_target(reward: Tensor, discount: Tensor, next_value: Tensor) -> Tensor:
    """y = R + γⁿ·V(s′) (Mnih et al., 2015). `discount` is 0 after a termination, and not after a time limit."""
    return reward + discount * next_value


def td_loss(q: Tensor, target: Tensor, importance: Tensor, huber: float | None = None) -> Tensor:
    """Half the squared TD error, times the importance weight (Schaul et al., 2016).

    Its minimum is at the mean of the targets. With `huber`, it grows linearly from that error on, and its minimum
    moves towards their median, which hides rare large rewards.
    """
    assert q.shape == target.shape
    if huber is None:
        return importance * 0.5 * (q - target) ** 2
    return importance * torch.nn.functional.huber_loss(q, target, reduction="none", delta=huber)


def greedy_value(q: Tensor, selector: Tensor) -> Tensor:
    """`q` at the action that `selector` values most, over the last axis.

    `q` is the target network's. With the online network as the selector, this is double Q-learning (van Hasselt
    et al., 2016).
    """
    return q.gather(-1, selector.argmax(-1, keepdim=True))[..., 0]


def n_step_return(
    rewards: Sequence[Tensor], discounts: Sequence[Tensor], continues: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """R = r₀ + γ₀·r₁ + γ₀γ₁·r₂ + …, and the product of the discounts (Sutton and Barto, 2018, chapter 7).

    `continues[k]` says whether the return takes in step k + 1. Once it is false, it stays so.
    """
    total, discount = rewards[0], discounts[0]
    for reward, gamma, going in zip(rewards[1:], discounts[1:], continues, strict=True):
        total = torch.where(going, total + discount * reward, total)
        discount = torch.where(going, discount * gamma, discount)
    return total, discount


def advantage_target(target: Tensor, best: Tensor, taken: Tensor, alpha: float) -> Tensor:
    """y − α·(max Q⁻(s, ·) − Q⁻(s, a)): advantage learning (Bellemare et al., 2016).

    The best action keeps its value, and the others sink 1 / (1 − α) times as far below it.
    """
    return target - alpha * (best - taken).clamp(min=0)


def shared_value(best: Tensor, taken: Tensor, share: Tensor) -> Tensor:
    """The next state's value if, for that `share`, the action is the one really taken (Russell and Zimdars, 2003)."""
    return best + share * (taken - best)


def conservative_loss(q: Tensor, taken: Tensor, rivals: Tensor, temperature: Tensor) -> Tensor:
    """τ·log Σ exp(Q(s, ·)/τ) − Q(s, a), which keeps other actions below the data's (Kumar et al., 2020).

    The sum is over a and its `rivals` on the last axis. With none it is 0, and so leaves the values as they are.
    """
    gaps = torch.where(rivals, (q - taken[..., None]) / temperature[..., None], -1e4)
    return temperature * torch.nn.functional.softplus(gaps.logsumexp(-1))


def adam_step(gradient: Tensor, momentum: Tensor, variance: Tensor, step_size: Tensor, epsilon: Tensor) -> Tensor:
    """What to subtract from the parameters (Kingma and Ba, 2015). The two moments change in place.

    `step_size` and `epsilon` hold the bias corrections, from `adam_constants`.
    """
    momentum.mul_(BETA1).add_(gradient, alpha=1 - BETA1)
    variance.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
    return step_size * momentum / (variance.sqrt() + epsilon)


def adam_constants(learning_rate: float, epsilon: float, update: int) -> tuple[float, float]:
    """The step size and ε of an update, counted from 1."""
    settled = (1 - BETA2**update) ** 0.5
    return learning_rate * settled / (1 - BETA1**update), epsilon * settled
