"""Puts transitions into a replay buffer, with what each module's objective pays for them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmodrl import settings
from hmodrl.arrays import Observation, State
from hmodrl.data.dataset import STREAMS, Dataset
from hmodrl.data.replay import EVENTS, NEXT, NONE, REACHED, REWARD, WINNER, Discounting, Layout, Replay, row_bytes
from hmodrl.errors import UserError, choices
from hmodrl.hierarchy.layer import Member
from hmodrl.machine import memory_limit
from hmodrl.networks.stack import Stack
from hmodrl.objectives import Transition
from hmodrl.spaces import MASK, Spaces

USUAL_ROWS, USUAL_BYTES = 100_000, 4 * 10**9  # the default replay is within both, and within half the memory
MAX_EVENTS = 63
MAX_HELD = 64  # steps that wait to be stored, while the replay is lent
COVERED = "covered actions"  # a part of a dataset's observations, like a mask
OUTLYING = "outlying"  # another: whether the observation lies at the thin edge of the data
FLAGS = {bool, np.bool_, int, np.int64}  # the types of an entry of `info` that can be an event


class Learners(NamedTuple):
    """Modules that are stacked, and so learn in one update."""

    stack: Stack
    members: list[Member]
    columns: list[int]  # their places in a decision's values


class Decision(NamedTuple):
    """What the behaviour policy chose at one step."""

    action: np.ndarray  # [envs], or [envs, branches]
    values: np.ndarray  # [envs, modules, actions]
    winner: np.ndarray  # [envs]: the module in control
    decided: np.ndarray | None = None  # [envs]: false where an earlier action is being held
    memory: Sequence[State] | None = None  # each stack's state before the step
    next_memory: Sequence[State] | None = None


class Collector:
    """Making one is cheap, since the replay takes memory only as it fills."""

    def __init__(
        self, stacks: list[Learners], spaces: Spaces, envs: int, config: settings.Trainer, hold: int = 1,
        rows: int = USUAL_ROWS,
    ) -> None:  # fmt: skip
        """`spaces` has the observation's parts and the learners' actions, of which each lasts at most `hold` steps."""
        self.stacks, self.open_rows = stacks, envs * hold
        self.members = members = [member for learners in stacks for member in learners.members]
        self.columns = np.array([column for learners in stacks for column in learners.columns])
        if (config.replay_size or 4 * self.open_rows) < 4 * self.open_rows:
            raise UserError(f"With {envs} environments, trainer.replay_size must be at least {4 * self.open_rows}.")
        for member in members:
            try:
                member.objective.check()
            except UserError as error:
                raise UserError(f"The objective of {member.name}: {error}") from None

        self._masks = [name for name in (MASK, COVERED, OUTLYING) if name in spaces.parts and not spaces.outputs]
        read = sorted({name for member in members for name in member.spaces.parts} | set(self._masks))
        self._parts = {f"obs.{name}": name for name in read}
        self._memories = [_memory(learners, hold > 1) for learners in stacks]
        self.remembers = any(self._memories)
        layout: Layout = {f"obs.{name}": (spaces.parts[name].shape, spaces.parts[name].dtype) for name in read}
        for index, memory in enumerate(self._memories):
            layout |= {f"state{index}.{key}": shape for key, shape in memory.items()}
        usual = min(USUAL_BYTES, memory_limit() // 2) // row_bytes(layout)
        size = config.replay_size or max(min(rows, usual), 4 * self.open_rows)
        discounting = [Discounting(m.settings.gamma or 0.0, m.settings.ends_with_episode, m.dying) for m in members]
        self._replay = Replay(
            size, envs, layout, spaces.branches or (spaces.actions,), max(spaces.rewards, 1),
            discounting, config.discount_per == "decision",
        )  # fmt: skip
        self.learned = False  # whether the modules' values mean anything yet
        self.info_keys: set[str] = set()  # all that have been seen
        self.events = {"terminated": 0}  # the bit of each
        self._named: set[str] = set()  # events that are true by a value of any type
        self._wait: Callable[[], None] | None = None
        self._held: list[tuple] = []
        self._expect(envs)

    @property
    def replay(self) -> Replay:
        """With every step that has been added, and with no other thread reading it."""
        if self._wait:
            self.reclaim()
        return self._replay

    def lend(self, wait: Callable[[], None]) -> None:
        """Another thread may read the replay until `wait` has returned. New steps are held back until then."""
        self._wait = wait

    def reclaim(self) -> None:
        if self._wait:
            wait, held, self._wait, self._held = self._wait, self._held, None, []
            wait()
            for step in held:
                self._store(*step)

    def _expect(self, envs: int) -> None:
        self.reached = np.zeros((len(self.members), envs), bool)  # at the latest step
        self._everyone = np.arange(envs)
        self.replay.current = np.full(envs, NONE)

    def add_all(self, data: Dataset) -> None:
        """Record a dataset's steps, before any others. Nothing says which of its actions a module would have chosen."""
        envs, memory = len(self._everyone), [None] * len(self.stacks)
        self._expect(STREAMS)
        values = np.zeros((STREAMS, self.columns.max() + 1, data.spaces.actions), np.float32)
        for rows, step in data.transitions():
            before = memory if self.remembers and memory[0] is not None else None
            if self.remembers:
                memory = [x.stack(step.obs, old, step.first)[1] for x, old in zip(self.stacks, memory, strict=True)]
            self.add(step, Decision(data.choices[rows], values, np.full(STREAMS, NONE), None, before, memory))
        self._expect(envs)

    def add(self, transition: Transition, decision: Decision) -> None:
        """Record one step of each environment."""
        step = transition, decision, *self._pay(transition), self._flags(transition.infos)
        if self._wait and len(self._held) < MAX_HELD:
            self._held.append(step)
        else:
            self._store(*step)

    def _pay(self, transition: Transition) -> tuple[np.ndarray, np.ndarray]:
        """What each objective pays, and whether it is reached, `[modules, envs]`."""
        rewards, self.reached = np.empty(self.reached.shape), np.empty(self.reached.shape, bool)
        for index, member in enumerate(self.members):
            try:
                paid, self.reached[index] = member.objective(transition)
                if len(paid) != len(self._everyone):  # a lone number must not be broadcast
                    raise ValueError(f"{len(paid)} rewards for {len(self._everyone)} environments")
                rewards[index] = paid
            except UserError:
                raise
            except (ValueError, TypeError, KeyError, IndexError) as error:
                raise UserError(
                    f"The objective of {member.name} failed with {error!r}. It must give a pair of arrays, the "
                    "reward and whether it is reached, with one value for each environment."
                ) from error
        return rewards, self.reached

    def _store(
        self, transition: Transition, decision: Decision, paid: np.ndarray, reached: np.ndarray,
        flags: list[tuple[int, int]],
    ) -> None:  # fmt: skip
        replay, decided = self.replay, decision.decided
        if transition.idle is not None:
            decided = ~transition.idle if decided is None else decided & ~transition.idle
        replay.decide(
            self._everyone if decided is None else decided.nonzero()[0], self._frame(transition.obs, decision.memory),
            transition.first, decision.action, decision.winner, decision.values, self.columns, self.learned,
        )  # fmt: skip
        if (bad := replay.credit(transition.reward, transition.terminated, paid, reached)) != NONE:
            raise UserError(f"The objective of {self.members[bad].name} gave NaN or infinity as a reward.")
        for env, bit in flags:
            row = replay.current[env]
            replay.links[row, EVENTS] |= int(row != NONE) << bit
        if len(ended := transition.ended.nonzero()[0]):
            replay.end(ended, self._frame(transition.next_obs, decision.next_memory))

    def _frame(self, obs: Observation, memory: Sequence[State] | None) -> dict[str, np.ndarray]:
        frame = {key: obs[name] for key, name in self._parts.items()}
        for index, state in enumerate(memory or ()):
            for key in self._memories[index]:
                frame[f"state{index}.{key}"] = state[key]
        return frame

    def note(self, events: Sequence[str]) -> None:
        """Keep a bit for each of these keys of `info`, before the first step."""
        self._named.update(events)
        for name in events:
            self.events.setdefault(name, len(self.events))

    def _flags(self, infos: Sequence[dict[str, Any]]) -> list[tuple[int, int]]:
        """The environment and the bit of each event that has happened."""
        if not any(infos):
            return []
        self.info_keys.update(*infos)
        found = []
        for env, info in enumerate(infos):
            for key, value in info.items():
                is_flag = type(value) in FLAGS or key in self._named
                if is_flag and value and (key in self.events or len(self.events) < MAX_EVENTS):
                    found.append((env, self.events.setdefault(key, len(self.events))))
        return found

    def require_info_keys(self, where: str = "training") -> None:
        """A module that waits for a key of `info` that never comes has had nothing to learn from."""
        for member in self.members:
            for key in set(member.objective.info_keys) - self.info_keys:
                raise UserError(
                    f"The objective of {member.name} waits for {key!r}, and `info` never had that key in {where}. "
                    f"{choices(key, sorted(map(str, self.info_keys)))}"
                )

    def read_by(self, stack: int) -> dict[str, str]:
        """The replay's arrays that one stack's update reads, by the update's names for them."""
        parts = [*self.stacks[stack].members[0].spaces.parts, *self._masks]
        names = {name: name for name in ("links", "actions", "outcomes", *(f"obs.{name}" for name in parts))}
        return names | {f"state.{key}": f"state{stack}.{key}" for key in self._memories[stack]}

    def success(self, latest: int = 2000) -> np.ndarray:
        """For each module, the share of its latest turns in control that ended with its objective reached or paid.

        It is NaN for a module that has finished no turn.
        """
        replay, links = self.replay, self.replay.links
        rows = np.arange(max(replay.written - latest, replay.written - len(replay)), replay.written) % replay.size
        rows = rows[links[rows, NEXT] != NONE]
        following, outcomes = links[rows, NEXT], replay.outcomes[rows]
        goes_on = (links[following, WINNER] == links[rows, WINNER])[:, None]
        ends = (links[rows, WINNER, None] == self.columns) & (~goes_on | (outcomes[:, REACHED] > 0))
        won = ends & ((outcomes[:, REACHED] > 0) | (outcomes[:, REWARD] > 0))
        return won.sum(0) / np.where(ends.any(0), ends.sum(0), np.nan)

    def get_state(self) -> dict[str, Any]:
        keys = sorted(map(str, self.info_keys))
        return {"replay": self.replay.get_state(), "info_keys": keys, "events": self.events}

    def set_state(self, state: dict[str, Any]) -> None:
        self.replay.set_state(state["replay"])
        self.events, keys = dict(state["events"]), state["info_keys"]
        self.info_keys = {key for m in self.members for key in m.objective.info_keys} if keys is None else set(keys)


def _memory(learners: Learners, holds: bool) -> Layout:
    """The state that the replay must keep for a stack, because earlier rows cannot give it back."""
    network = learners.stack.network
    if network.settings.recurrent:
        if holds:
            raise UserError(
                f"The layer of {learners.members[0].name} holds its output, so a recurrent network cannot learn in "
                "place. Use decide.every=1, or network.history with network.remember_when."
            )
        return {"hidden": ((len(learners.members), network.settings.recurrent), np.float32)}
    if network.frames > 1 and (holds or network.settings.remember_when):
        return {f"past.{name}": ((network.frames - 1, *part.shape), part.dtype) for name, part in network.inputs}
    return {}
