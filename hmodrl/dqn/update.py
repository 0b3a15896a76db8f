"""One gradient step for a stack of modules: batch, TD target, loss, gradient and Adam.

It is one function of tensors, with no branch on their values, so it can be traced and compiled whole.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from hmodrl.abam.arbiters import FORBIDDEN
from hmodrl.data.batch import Batch, Sampler, Situation, Tensors
from hmodrl.data.collector import COVERED, OUTLYING
from hmodrl.dqn import losses
from hmodrl.networks.network import Weights
from hmodrl.spaces import MASK, by_branch


@dataclass(frozen=True)
class Update:
    """The fields are all that shapes the computation. A call reads these tensors:

    parameters, target, momentum, variance, buffers    the stack's flat vectors
    rows, importance                                   [batch]: the replay's rows to learn from, and their weights
    horizons                                           [batch], for λ-returns: the steps of each return
    adam                                               its step size and ε
    caution                                            [3, modules], for a dataset: two weights and a temperature
    links, actions, outcomes, obs.<part>, state.<key>  the replay buffer

    An action with several dimensions has a branch of values for each, and every branch learns towards the same TD
    target (Tavakoli et al., 2018). Any other action is one branch.
    """

    sample: Sampler
    double: bool
    huber: float | None = None
    alpha: float = 0.0  # of advantage learning
    shared_control: float = 0.0
    halved: tuple[str, ...] = ()  # the parameters whose products are in bfloat16. Adam still works in float32

    def __call__(self, t: Tensors) -> None:
        """Changes parameters, momentum and variance in place.

        It fills `errors`, the TD errors' sizes `[modules, batch]`, and `values` `[modules, batch, actions]`.
        """
        network, batch = self.sample.network, self.sample(t, t["rows"])
        online, target = (network.views(t[side], t["buffers"]) for side in ("parameters", "target"))
        y = self.td_targets(batch, online, target)

        with torch.enable_grad():
            learned = {name: online[name].detach().requires_grad_() for name in network.parameters}
            kept = {name: online[name].clone() for name in (network.encoder.not_learned if network.encoder else ())}
            values = self.values(online | learned | kept, batch.now, learning=True)
            q = self._taken(values, batch.now)
            y = torch.where(batch.valid[:, None], y, q.detach())
            loss = losses.td_loss(q, y, t["importance"][:, None], self.huber)
            if (covered := batch.now.obs[-1].get(COVERED)) is not None:
                loss = loss + self._conservative(values, q, batch.now, covered, t["caution"]) * batch.valid[:, None]
            gradients = torch.autograd.grad(loss.mean((1, 2)).sum(), list(learned.values()), materialize_grads=True)

        # The 1e-15 keeps the moments of unused parameters clear of denormal numbers, which are very slow.
        gradient = torch.cat([part.flatten() for part in gradients]) + 1e-15
        t["parameters"].sub_(losses.adam_step(gradient, t["momentum"], t["variance"], *t["adam"]))
        for name, tensor in kept.items():  # an encoder's frozen parameters, and its buffers as that pass left them
            online[name].copy_(tensor)
        t["errors"].copy_((q.detach() - y).abs().mean(2))
        t["values"].copy_(values.detach())

    def td_targets(self, batch: Batch, online: Weights, target: Weights) -> Tensor:
        """`[modules, batch, 1 or branches]`, in the network's units."""
        reward, discount = losses.n_step_return(batch.rewards, batch.discounts, batch.continues)
        if batch.apart:
            online_alone, target_alone = ({name: x[:, None] for name, x in side.items()} for side in (online, target))
            next_value = torch.vmap(self._next_value)(online_alone, target_alone, batch.next)[:, 0]
        else:
            next_value = self._next_value(online, target, batch.next)
        y = losses.td_target(reward / online["unit"][:, 0].float(), discount, next_value)[..., None]
        if self.alpha:
            values = self.values(target, batch.now)
            best = self._allowed(values, batch.now).amax(3)
            y = losses.advantage_target(y, best, self._taken(values, batch.now), self.alpha)
        return y

    def _conservative(self, values: Tensor, q: Tensor, at: Situation, covered: Tensor, caution: Tensor) -> Tensor:
        """One term against the actions that the data does not cover, and one against all but the action taken."""
        others = (at.action[..., None] != torch.arange(values.shape[2], device=values.device)).all(1)
        each, others, unseen = (by_branch(x, self.sample.network.branches) for x in (values, others, ~covered))
        on_unseen, on_others, temperature = caution[..., None, None]
        loss = on_unseen * losses.conservative_loss(each, q.detach(), unseen, temperature)  # it leaves Q(s, a) a mean
        return loss + on_others * losses.conservative_loss(each, q, others, temperature)

    def _next_value(self, online: Weights, target: Weights, at: Situation) -> Tensor:
        values = self.values(target, at)
        selector = self._allowed(self.values(online, at) if self.double else values, at)
        value = losses.greedy_value(by_branch(values, self.sample.network.branches), selector)
        if self.shared_control or OUTLYING in at.obs[-1]:  # at the edge of a dataset, only its own policy is known
            share = at.acted[:, None] * (self.shared_control + (1 - self.shared_control) * at.obs[-1].get(OUTLYING, 0))
            stretch = 1 - self.alpha  # advantage learning has stretched the difference
            value = losses.shared_value(value, self._taken(values, at), share * stretch)
        return value.mean(2)

    def values(self, weights: Weights, at: Situation, learning: bool = False) -> Tensor:
        """`[modules, batch, actions]`, with the memory that the modules had there."""
        memory, weights = at.memory, weights | {name: weights[name].bfloat16() for name in self.halved}
        for obs, first in zip(at.obs, at.first, strict=True):
            values, memory = self.sample.network(weights, obs, memory, first, learning)
        return values

    def _allowed(self, values: Tensor, at: Situation) -> Tensor:
        """`[modules, batch, branches, actions]`, with those that are masked, or that a dataset lacks, made worst."""
        for name in sorted(at.obs[-1].keys() & {MASK, COVERED}):
            values = torch.where(at.obs[-1][name], values, FORBIDDEN)
        return by_branch(values, self.sample.network.branches)

    def _taken(self, values: Tensor, at: Situation) -> Tensor:
        """Q(s, a), `[modules, batch, branches]`."""
        is_taken = at.action[..., None] == torch.arange(values.shape[2], device=values.device)
        return (values[:, :, None] * is_taken).sum(3)
