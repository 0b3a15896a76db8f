"""From rows of the replay buffer to a batch of n-step transitions. It runs on tensors, inside the compiled update."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from hmodrl.data.replay import DISCOUNT, GREEDY, NEXT, NONE, PREVIOUS, REWARD
from hmodrl.networks.network import Network

Tensors = dict[str, Tensor]


class Situation(NamedTuple):
    """All that a network needs to value the actions at some rows, and what was done there."""

    obs: list[Tensors]  # the rows' observations come last, after those that a recurrent network must run through
    first: list[Tensor]  # for each of those, whether it began its episode
    memory: Tensors  # the network's state before the first of them
    action: Tensor  # [batch, branches]: columns of the values
    acted: Tensor  # [batch]: false for an episode's final observation


class Batch(NamedTuple):
    """Each module has its own rewards, and its return may stop at a row of its own."""

    now: Situation
    rewards: list[Tensor]  # n × [modules, batch], in the objectives' units
    discounts: list[Tensor]  # n × [modules, batch]
    continues: list[Tensor]  # (n − 1) × [modules or 1, batch]: whether the return takes in the next of those steps
    next: Situation  # where to bootstrap. With `apart`, it has a leading [modules] axis
    apart: bool
    valid: Tensor  # [batch]: false for a row with no next observation, or whose past has been written over


@dataclass(frozen=True)
class Sampler:
    network: Network
    columns: tuple[int, int]  # the stack's slice of the replay's objectives
    n_step: int
    unroll: int

    def __call__(self, replay: Tensors, rows: Tensor) -> Batch:
        """A module's return stops before the first action that it would not have chosen itself (Watkins, 1989).

        With `horizons`, each row's stops after so many steps instead. Where those are drawn geometrically, its mean is
        the λ-return (Peng and Williams, 1996), for the cost of one bootstrap.
        """

        def outcomes(rows: Tensor) -> Tensor:
            return replay["outcomes"][rows, :, slice(*self.columns)].permute(1, 2, 0)

        outcome, ahead = outcomes(rows), replay["links"][rows, NEXT].clamp(min=0)
        rewards, discounts, continues = [outcome[REWARD]], [outcome[DISCOUNT]], []
        last, going = ahead[None], torch.ones_like(ahead[None], dtype=torch.bool)
        for taken in range(1, self.n_step):
            outcome, after = outcomes(ahead), replay["links"][ahead, NEXT]
            wanted = replay["horizons"] > taken if "horizons" in replay else outcome[GREEDY] > 0
            going = going & (after != NONE) & wanted
            rewards.append(outcome[REWARD])
            discounts.append(outcome[DISCOUNT])
            continues.append(going)
            ahead = after.clamp(min=0)
            last = torch.where(going, ahead, last)
        apart = len(last) > 1
        now, following = self.situation(replay, rows), self.situation(replay, last if apart else last[0])
        return Batch(now, rewards, discounts, continues, following, apart, self._is_whole(replay, rows))

    def situation(self, replay: Tensors, rows: Tensor) -> Situation:
        """`rows` is `[batch]`, or `[modules, batch]` where each module has its own."""
        trail, links = self._trail(replay, rows), replay["links"]
        memory = {key[6:]: replay[key][trail[0]] for key in replay if key.startswith("state.")}
        if "hidden" in memory and rows.ndim == 2:
            own = torch.arange(len(rows), device=rows.device)[:, None]
            memory["hidden"] = replay["state.hidden"][trail[0], own][:, :, None]
        if len(trail) > 1 and not memory:  # a frame history is not stored, but gathered again
            history, trail = torch.stack(trail, -1), trail[-1:]
            memory = {f"frames.{name}": replay[f"obs.{name}"][history] for name, _ in self.network.inputs}
        obs = [{key[4:]: replay[key][at] for key in replay if key.startswith("obs.")} for at in trail]
        first = [links[at, PREVIOUS] == at for at in trail]
        return Situation(obs, first, memory, replay["actions"][rows], links[rows, NEXT] != NONE)

    def _trail(self, replay: Tensors, rows: Tensor) -> list[Tensor]:
        """The rows that lead up to `rows`, as far back as the network must be run."""
        stored = any(key.startswith("state.") for key in replay)
        trail = [rows]
        for _ in range(1, self.unroll if self.network.settings.recurrent else 1 if stored else self.network.frames):
            trail.insert(0, replay["links"][trail[0], PREVIOUS])
        return trail

    def _is_whole(self, replay: Tensors, rows: Tensor) -> Tensor:
        whole = replay["links"][rows, NEXT] != NONE
        for earlier, later in pairwise(self._trail(replay, rows)):
            whole = whole & ((earlier == later) | (replay["links"][earlier, NEXT] == later))
        return whole
