"""A task as a finite automaton over events, as in reward machines (Toro Icarte et al., 2022).

A state of the automaton is the task that is left. A label is the set of events of one step, one bit each.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmodrl.errors import UserError, choices

DONE, FAILED = 0, 1  # the first two states
MAX_STATES, MAX_PARTS, MAX_DEPTH = 4096, 256, 16
FORMS = ("sequence", "all", "any")
GRAMMAR = "A task is an event, or one of {sequence: […]}, {all: […]} and {any: […]}, with an optional never: […]."


class Term(NamedTuple):
    """A task. One that waits for a single event has the form "event" and no parts."""

    form: str
    parts: tuple["Term", ...] = ()
    never: int = 0
    reads: int = 0  # the events that can change it


FINISHED, LOST = Term("done"), Term("failed")


def parse(task: Any, events: Sequence[str]) -> Term:
    """The user's task, checked."""
    count = 0

    def bit(name: Any) -> int:
        if isinstance(name, bool) or not isinstance(name, str | int) or str(name) not in events:
            raise UserError(f"task: there is no event {name!r:.60}. {choices(name, events)}")
        return 1 << events.index(str(name))

    def term(given: Any, depth: int) -> Term:
        nonlocal count
        if (count := count + 1) > MAX_PARTS or depth > MAX_DEPTH:
            raise UserError(f"task: it is past the limit of {MAX_PARTS} parts, nested at most {MAX_DEPTH} deep.")
        if isinstance(given, str | int):
            return Term("event", reads=bit(given))
        if not isinstance(given, Mapping):
            raise UserError(f"task: {given!r:.60} is not a task. {GRAMMAR}")
        for key in given.keys() - {*FORMS, "never"}:
            raise UserError(f"task: unknown key {key!r}. {choices(key, [*FORMS, 'never'])}")
        if len(forms := [form for form in FORMS if form in given]) != 1:
            raise UserError(f"task: {dict(given)!r:.80} needs exactly one of {', '.join(FORMS)}. {GRAMMAR}")
        parts, never = given[forms[0]], given.get("never") or ()
        if not _is_list(parts) or not parts:
            raise UserError(f"task: {forms[0]} takes a list of one or more tasks, and has {parts!r:.60}.")
        forbidden = sum({bit(name) for name in (never if _is_list(never) else [never])})
        return _joined(forms[0], [term(part, depth + 1) for part in parts], forbidden)

    return term(task, 1)


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _joined(form: str, parts: Sequence[Term], never: int) -> Term:
    reads = never
    for part in parts[:1] if form == "sequence" else parts:
        reads |= part.reads
    return Term(form, tuple(parts), never, reads)


def advance(task: Term, label: int) -> Term:
    """What is left after a step. It takes a sequence one part further at most, and all the parts of the others."""
    if not label & task.reads:
        return task
    if label & task.never:
        return LOST
    if task.form == "event":
        return FINISHED
    under_way = 1 if task.form == "sequence" else len(task.parts)
    parts = [advance(part, label) if label & part.reads else part for part in task.parts[:under_way]]
    decisive, spent = (FINISHED, LOST) if task.form == "any" else (LOST, FINISHED)
    if decisive in parts:
        return decisive
    left = [part for part in parts if part is not spent] + list(task.parts[under_way:])
    return _joined(task.form, left, task.never) if left else spent


def awaited(task: Term) -> int:
    """The events that it waits for, now or later."""
    found = task.reads if task.form == "event" else 0
    for part in task.parts:
        found |= awaited(part)
    return found


def named(label: int, events: Sequence[str]) -> list[str]:
    return [name for bit, name in enumerate(events) if label >> bit & 1]


def written(task: Term, events: Sequence[str]) -> Any:
    """The task as the user would write it, or None if it is over."""
    if not task.parts:
        return next(iter(named(task.reads, events)), None)
    never = {"never": named(task.never, events)} if task.never else {}
    return {task.form: [written(part, events) for part in task.parts]} | never


class Automaton:
    """`after[state][i]` is the state that follows `labels[i]`.

    A task only ever shrinks, so there are no cycles, and each state is numbered after all those that can follow it.
    """

    def __init__(self, task: Term, labels: Sequence[int], limit: int = MAX_STATES) -> None:
        self.labels, self.limit = labels, limit
        self.tasks = [FINISHED, LOST]
        self.after = [np.full(len(labels), state) for state in (DONE, FAILED)]
        self._numbers = {FINISHED: DONE, LOST: FAILED}
        self.start = self._number(task)

    def step(self, state: int, label: int) -> int:
        """Events that were never seen together may add states."""
        return self._number(advance(self.tasks[state], label))

    def _number(self, task: Term) -> int:
        if (known := self._numbers.get(task)) is not None:
            return known
        following = {}
        for label in sorted({label & task.reads for label in self.labels} - {0}):
            following[label] = self._number(advance(task, label))
        if (state := len(self.tasks)) >= self.limit + 2:
            raise UserError(
                f"task: it has more than {self.limit:,} states of progress, which is the limit. "
                "An `all` of n events has 2ⁿ − 1. Split it into a sequence of smaller ones."
            )
        self._numbers[task] = state
        self.tasks.append(task)
        self.after.append(np.array([following.get(label & task.reads, state) for label in self.labels], np.int64))
        return state
