"""A layer: modules, a gate that sets their thresholds, and an arbiter that picks the output."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hmodrl import settings
from hmodrl.abam.arbiters import FORBIDDEN, Arbiter, Bids
from hmodrl.abam.gates import Gate
from hmodrl.abam.mixture import Mixture
from hmodrl.arrays import Array, Observation, State, count_to, floats, largest, namespace, pick, relu, seldom
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.branches import shortlist
from hmodrl.hierarchy.fatigue import Fatigue
from hmodrl.networks.module import ABOVE, EVENTS, Module
from hmodrl.networks.stack import DqnModule, Stack
from hmodrl.objectives import Objective
from hmodrl.spaces import MASK, Spaces, by_branch

Explore = Callable[[Array, Array | None], Array]  # (output, mask) → output


@dataclass
class Member:
    """A module with its objective and its place in a layer."""

    name: str
    module: Module
    objective: Objective
    spaces: Spaces  # what it reads, and its actions
    settings: settings.Module  # with every default filled in
    spread: float = 1.0  # the usual gap between its best and worst action values, as its network gives them
    gap: float = 0.0  # the α of advantage learning that it was trained with
    loop_value: float | None = None  # the most that looping for ever pays it, if it may tire of a repeated choice

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        return self.module.weights

    @property
    def dying(self) -> float:
        """Its reward for a termination before its objective is reached: that of all the steps to come."""
        gamma = self.settings.gamma or 0.0
        return self.settings.ends_with_episode * self.objective.step_reward * gamma / (1 - min(gamma, 0.999))

    @property
    def rank(self) -> tuple[float, str]:
        """Its place in the layer: by priority, then by name."""
        return -(self.settings.priority or 0), self.name


class Notes(NamedTuple):
    """What is worked out about one environment's step only if someone asks why."""

    arbiter: Arbiter  # the one that acted
    plans: dict[str, dict[str, Any]]  # each planner's outline, by its name
    steers: bool  # the layer's output goes to a layer below


class Trace(NamedTuple):
    """Why a layer gave its output at one step."""

    values: Array  # [envs, modules, actions]
    thresholds: Array  # [envs, modules]
    accumulators: Array | None  # [envs, modules], if the arbiter has them
    fired: Array | None  # [envs, modules]
    winner: Array  # [envs]
    output: Array  # [envs], or [envs, branches]
    decided: Array | None  # [envs]: false where an earlier output was held; None if the layer never holds one
    mask: Array | None  # [envs, actions]: the actions allowed
    rested: Array | None  # the values before fatigue lowered any; None if no module can tire
    notes: Callable[[int], Notes]  # of an environment


@dataclass
class Bank:
    """Members that are evaluated in one call, which gives `[envs, members, actions]`."""

    indices: list[int]
    call: Any


@dataclass
class Layer:
    name: str
    members: list[Member]  # by priority, then by name
    spaces: Spaces
    gate: Gate
    arbiter: Arbiter
    decide: settings.Decide
    banks: list[Bank] = field(default_factory=list)
    use_own_thresholds: bool = True
    tires: bool = True  # false while it learns
    checked: settings.Checked | None = None  # the policies that a preference can choose from
    mixture: Mixture | None = None  # those that it has chosen
    blanks: dict[str, np.ndarray] = field(default_factory=dict)  # stand in for parts that are not handed down

    def __post_init__(self) -> None:
        if not self.banks:
            self.restack()
        self.refresh()

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    def member(self, name: str) -> Member:
        if name not in self.names:
            raise UserError(f"The layer {self.name} has no module {name!r}. {choices(name, self.names)}")
        return self.members[self.names.index(name)]

    def restack(self, apart: Collection[str] = ()) -> None:
        """Stack the DQN modules of each shape, keeping those named in `apart` from the others."""
        groups: dict[Any, list[int]] = {}
        for index, member in enumerate(self.members):
            key = (member.module.network, member.name in apart) if isinstance(member.module, DqnModule) else index
            groups.setdefault(key, []).append(index)
        self.banks = []
        for key, indices in groups.items():
            modules: list[Any] = [self.members[index].module for index in indices]
            self.banks.append(Bank(indices, _Single(self.members[key]) if isinstance(key, int) else Stack(modules)))

    def refresh(self) -> None:
        """Take up changes to the members' spreads, weights and thresholds."""
        self._weights = np.array([[m.settings.weight] for m in self.members], np.float32)
        self._spreads = np.array([[(m.spread or 1.0) * (1 - m.gap)] for m in self.members], np.float32)
        self._gaps = np.array([[m.gap] for m in self.members], np.float32) if any(m.gap for m in self.members) else None
        own = [m.settings.threshold if self.use_own_thresholds else None for m in self.members]
        self._own = np.array([settings.level(threshold or 0.0) for threshold in own], np.float32)
        self._has_own = np.array([x is not None for x in own]) if own.count(None) < len(own) else None
        self._order = np.argsort([index for bank in self.banks for index in bank.indices])
        self.needs_reached = self.decide.on_reach or self.arbiter.needs_reached
        self._holds, self._branches = self.decide.every > 1, self.spaces.branches
        loops_in_vain = [member.loop_value is not None for member in self.members]
        tires = self.tires and not (self._holds or self.spaces.outputs) and any(loops_in_vain)
        self.may_cycle = not all(loops_in_vain)  # if not, its going back and forth is a loop like any other
        self._fatigue = Fatigue(self.members) if tires else None
        self.hands = [member.name for member in self.members if member.module.hands]
        self._tests = {i: m.objective.reached for i, m in enumerate(self.members) if m.objective.reached}
        self._planners = {m.name: m.module.outline for m in self.members if m.module.outline}

    def state_of(self, name: str, state: State) -> State:
        """The state of a module that is not a DQN, within the layer's."""
        return state["banks"][[bank.indices for bank in self.banks].index([self.names.index(name)])]

    def values(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Every module's action values, `[envs, modules, actions]`, in its objective's units, and the next state."""
        found, states = [], []
        if self.blanks:
            obs = {name: blank.repeat(len(first), 0) for name, blank in self.blanks.items() if name not in obs} | obs
        for index, bank in enumerate(self.banks):
            values, bank_state = bank.call(obs, state and state["banks"][index], first)
            found.append(values)
            states.append(bank_state)
        if len(found) > 1:
            xp = namespace(first)
            values = xp.concatenate(found, 1)[:, xp.asarray(self._order)]
        return values if self._gaps is None else self._unstretched(values, obs), states

    def _unstretched(self, values: Array, obs: Observation) -> Array:
        """Advantage learning puts the other actions 1 / (1 − α) times too far below the best that is allowed."""
        xp, mask = namespace(values), None if self.spaces.outputs else obs.get(MASK)
        best = values if mask is None else xp.where(mask[:, None], values, FORBIDDEN)
        if branches := self._branches:
            best = largest(by_branch(best, branches))[..., xp.asarray(np.repeat(range(len(branches)), branches)), 0]
        else:
            best = largest(best)
        return values + xp.asarray(self._gaps) * relu(best - values)

    def reached(self, obs: Observation, state: State, first: Array, below: Array | None) -> Array | None:
        """Whether `obs` shows the objective in control, here or `below`, as reached, `[envs]`. None for nowhere."""
        if state is not None and self._tests:
            winner = state["winner"]
            in_control = set(winner.tolist()) if isinstance(winner, np.ndarray) else self._tests.keys()
            for index in in_control & self._tests.keys():
                found = self._tests[index](obs) & (winner == index) & ~first
                below = found if below is None else below | found
        return below

    def step(
        self, obs: Observation, state: State, first: Array, above: Array, reached: Array | None,
        explore: Explore | None, may_cycle: bool,
    ) -> tuple[Trace, State]:  # fmt: skip
        """`above` is the output of the layer above, and `may_cycle` is that layer's."""
        xp = namespace(first)
        values, banks = self.values(obs | {ABOVE: above} if self.hands else obs, state, first)
        rested = values if self._fatigue else None
        if self._fatigue:
            values, recent = self._fatigue(
                values, obs, above if may_cycle else above * 0, state and state.get("recent"), first
            )
        thresholds, arbitrate, lots = self.gate(above, obs), self.arbiter, None
        if self.mixture and self.use_own_thresholds:
            lots = self.mixture.draw(state and state.get("lots"), first)
            thresholds, arbitrate = self.mixture.thresholds(lots, first), self.mixture.arbiter(self.arbiter, lots)
        if self._has_own is not None:
            thresholds = xp.where(xp.asarray(self._has_own), xp.asarray(self._own), thresholds)
        mask = None if self.spaces.outputs else obs.get(MASK)
        bids = Bids(values, xp.asarray(self._weights), xp.asarray(self._spreads), thresholds, mask, reached)
        if self._branches:
            candidates, bids = shortlist(bids, self._branches)
        (output, winner, accumulators, fired), arbiter = arbitrate(bids, state and state["arbiter"], first)
        if self._branches:
            output = pick(candidates, output)
        if explore is not None:
            output = explore(output, mask)

        new: dict[str, Any] = {"banks": banks, "arbiter": arbiter}
        if lots is not None:
            new["lots"] = lots
        if self._fatigue:
            new["recent"] = self._fatigue.remember(recent, output)
        decided = None
        if self._holds:
            old = state or {"age": xp.zeros_like(winner), "output": output, "winner": winner}
            decided = first | (old["age"] >= self.decide.every)
            if self.decide.on_reach:
                decided = decided | reached
            if self.decide.when:
                decided = decided | (obs[self.decide.when].reshape(-1) != 0)
            if mask is not None:  # a held action must still be allowed
                held = old["output"].reshape(len(first), -1) + xp.asarray(np.cumsum([0, *self._branches[:-1]]))
                decided = decided | ~mask[count_to(len(first), first)[:, None], held].all(1)
            output, winner = seldom(decided, output, old["output"]), seldom(decided, winner, old["winner"])
            new |= {"age": seldom(decided, 1, old["age"] + 1), "output": output}
        new["winner"] = winner
        plans = self._planners and {name: self.state_of(name, new) for name in self._planners}
        notes = partial(self._notes, self.mixture if self.use_own_thresholds else None, lots, plans)
        return Trace(values, thresholds, accumulators, fired, winner, output, decided, mask, rested, notes), new

    def _notes(self, mixture: Mixture | None, lots: Array | None, plans: dict[str, State], env: int) -> Notes:
        policy = mixture.policies[0 if lots is None else mixture.drawn(lots)[env]] if mixture else None
        outlines = {name: self._planners[name](state, env) for name, state in plans.items()}
        return Notes((policy.arbiter if policy else None) or self.arbiter, outlines, bool(self.spaces.outputs))


@dataclass
class _Single:
    """A bank of one module that is not a DQN. It may be the user's, so its answer is checked."""

    member: Member

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        member: Any = self.member
        read = {name: floats(obs[name]) if part.wide else obs[name] for name, part in member.spaces.parts.items()}
        if member.module.events or member.module.hands:
            read |= {name: obs[name] for name in (EVENTS, ABOVE, MASK) if name in obs}
        answer = member.module(read, state, first)
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise UserError(f"The module {member.name} must return a pair: its action values and its state.")
        values, state = answer
        if isinstance(first, np.ndarray):
            values, shape = np.asarray(values), (len(first), member.spaces.actions)
            if values.shape != shape:
                raise UserError(f"The module {member.name} gave values of shape {values.shape}, not {shape}.")
            if not np.isfinite(values).all():
                raise UserError(f"The module {member.name} gave NaN or infinity as an action value.")
        return floats(values)[:, None], state
