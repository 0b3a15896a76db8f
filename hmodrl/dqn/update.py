"""One DQN update for a stack of modules, as one function of tensors: sample, loss, gradient and Adam.

It has no branch on a tensor's value and draws no random numbers, so it can be traced and compiled whole.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from hmodrl.abam.arbiters import FORBIDDEN
from hmodrl.data.replay import ACTION, DISCOUNT, GREEDY, NEXT, NONE, PREVIOUS, REWARD
from hmodrl.networks.network import Network, Weights
from hmodrl.spaces import MASK

BETA1, BETA2 = 0.9, 0.999
STEP_SIZE, EPSILON, HUBER = range(3)  # of `knobs`, which may change without a new compile


@dataclass(frozen=True)
class Update:
    """The fields are all that shapes the computation. A call reads these tensors:

    parameters, target, momentum, variance, buffers   the stack's flat vectors
    rows, importance   [batch]: the replay's rows to learn from, and their weights
    knobs              the step size and ε of Adam, and the δ of the Huber loss
    links, outcomes, obs.<part>, state.<key>   the replay
    """

    network: Network
    columns: tuple[int, int]  # the stack's slice of the replay's objectives
    double: bool
    n_step: int
    unroll: int
    gap: float = 0.0
    shared_control: float = 0.0

    def __call__(self, t: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Changes parameters, momentum and variance in place.

        Gives the TD errors `[modules, batch]` and the values `[modules, batch, actions]`.
        """
        online = self.network.views(t["parameters"], t["buffers"])
        target = self.network.views(t["target"], t["buffers"])
        rows = t["rows"]
        reward, discount, last = self._returns(t, rows)
        goal = reward / online["unit"][:, 0] + discount * self._bootstraps(t, online, target, last)
        if self.gap:  # advantage learning (Bellemare et al., 2016): the best value stays, and the others sink
            now = self._values(t, target, rows)
            best = torch.where(t[f"obs.{MASK}"][rows], now, FORBIDDEN) if f"obs.{MASK}" in t else now
            own = now.gather(2, t["links"][rows, ACTION, None].expand(len(now), -1, -1))[..., 0]
            goal = goal - self.gap * (best.amax(2) - own).clamp(min=0)

        with torch.enable_grad():
            learned = {name: online[name].detach().requires_grad_() for name in self.network.parameters}
            values = self._values(t, online | learned, rows)
            taken = t["links"][rows, ACTION, None] == torch.arange(self.network.actions, device=rows.device)
            chosen = (values * taken).sum(2)
            assert chosen.shape == goal.shape
            errors = torch.where(self._is_whole(t, rows), chosen.detach() - goal, 0.0)
            slope = errors.clamp(-t["knobs"][HUBER], t["knobs"][HUBER]) * (t["importance"] / len(rows))
            gradients = torch.autograd.grad(chosen, list(learned.values()), slope)

        # The 1e-15 keeps the moments of unused weights clear of denormal numbers, which are very slow.
        gradient = torch.cat([part.flatten() for part in gradients]) + 1e-15
        t["momentum"].mul_(BETA1).add_(gradient, alpha=1 - BETA1)
        t["variance"].mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
        t["parameters"].sub_(t["knobs"][STEP_SIZE] * t["momentum"] / (t["variance"].sqrt() + t["knobs"][EPSILON]))
        return errors, values.detach()

    def _returns(self, t: dict[str, Tensor], rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The n-step reward, the discount that is left, and the row to bootstrap from, each `[modules, batch]`.

        A module's return stops before the first action that it would not have chosen itself (Watkins, 1989).
        """

        def outcome(rows: Tensor, field: int) -> Tensor:
            return t["outcomes"][rows, field, slice(*self.columns)].T

        reward, discount = outcome(rows, REWARD), outcome(rows, DISCOUNT)
        ahead = t["links"][rows, NEXT].clamp(min=0)
        last, going = ahead[None], torch.ones_like(reward, dtype=torch.bool)
        for _ in range(self.n_step - 1):
            after = t["links"][ahead, NEXT]
            going = going & (after != NONE) & (outcome(ahead, GREEDY) > 0)
            reward = torch.where(going, reward + discount * outcome(ahead, REWARD), reward)
            discount = torch.where(going, discount * outcome(ahead, DISCOUNT), discount)
            ahead = after.clamp(min=0)
            last = torch.where(going, ahead, last)
        return reward, discount, last

    def _bootstraps(self, t: dict[str, Tensor], online: Weights, target: Weights, last: Tensor) -> Tensor:
        if len(last) == 1:
            return self._bootstrap(t, online, target, last[0])

        def alone(online: Weights, target: Weights, rows: Tensor, module: Tensor) -> Tensor:
            stacks = ({name: weight[None] for name, weight in side.items()} for side in (online, target))
            return self._bootstrap(t, next(stacks), next(stacks), rows, module[None])[0]

        return torch.vmap(alone)(online, target, last, torch.arange(len(last), device=last.device))

    def _bootstrap(
        self, t: dict[str, Tensor], online: Weights, target: Weights, rows: Tensor, modules: Tensor | None = None
    ) -> Tensor:
        """The target's value of the best allowed action: best to the online network, if `double`."""
        values = self._values(t, target, rows, modules)
        judged = self._values(t, online, rows, modules) if self.double else values
        if f"obs.{MASK}" in t:
            judged = torch.where(t[f"obs.{MASK}"][rows], judged, FORBIDDEN)
        best = values.gather(2, judged.argmax(2, keepdim=True))[..., 0]
        if not self.shared_control:
            return best
        # That share of the value is of the action that the layer really took (Russell and Zimdars, 2003).
        taken = (values * (t["links"][rows, ACTION, None] == torch.arange(values.shape[2], device=rows.device))).sum(2)
        share = self.shared_control * (1 - self.gap)  # advantage learning has stretched `taken - best`
        return best + share * (t["links"][rows, NEXT] != NONE) * (taken - best)

    def _values(self, t: dict[str, Tensor], weights: Weights, rows: Tensor, modules: Tensor | None = None) -> Tensor:
        """Values `[modules, batch, actions]`, with the memory that the modules had at `rows`."""
        trail = self._trail(t, rows)
        state = {key[6:]: t[key][trail[0]] for key in t if key.startswith("state.")}
        if "hidden" in state and modules is not None:
            state["hidden"] = state["hidden"][:, modules]
        if len(trail) > 1 and not state:  # a frame history is not stored, but gathered again
            past, trail = torch.stack(trail[:-1], 1), trail[-1:]
            state = {f"past.{name}": t[f"obs.{name}"][past] for name, _ in self.network.inputs}
        for at in trail:
            obs = {key[4:]: t[key][at] for key in t if key.startswith("obs.")}
            values, state = self.network(weights, obs, state, t["links"][at, PREVIOUS] == at)
        return values

    def _trail(self, t: dict[str, Tensor], rows: Tensor) -> list[Tensor]:
        """The rows that lead up to `rows`, as far back as the network must be run."""
        stored = any(key.startswith("state.") for key in t)
        trail = [rows]
        for _ in range(1, self.unroll if self.network.settings.recurrent else 1 if stored else self.network.frames):
            trail.insert(0, t["links"][trail[0], PREVIOUS])
        return trail

    def _is_whole(self, t: dict[str, Tensor], rows: Tensor) -> Tensor:
        """False for a row with no next observation, and for one whose past the replay has written over."""
        whole = t["links"][rows, NEXT] != NONE
        for earlier, later in pairwise(self._trail(t, rows)):
            whole = whole & ((earlier == later) | (t["links"][earlier, NEXT] == later))
        return whole
