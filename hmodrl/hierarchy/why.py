"""Puts one step's traces into words, layer by layer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmodrl.abam.arbiters.abam import AbamArbiter
from hmodrl.abam.arbiters.decision_values import DecisionValuesArbiter
from hmodrl.abam.arbiters.priority import PriorityArbiter
from hmodrl.abam.arbiters.sum import SumArbiter
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Trace
from hmodrl.hierarchy.words import apart, listed, plan_in_words

VOTES = SumArbiter | DecisionValuesArbiter
TENSES = re.compile(r"\[([^|]*)\|([^]]*)]")


class Names(NamedTuple):
    """What the indices of a layer's trace stand for."""

    modules: list[str]
    outputs: list[str]


def columns_of(outputs: list[str], output: np.ndarray) -> list[int]:
    """Where one step's output lies among `outputs`: in one place, or in one for each branch of the action."""
    if not np.ndim(output):
        return [int(output)]
    branches = [name.partition("=")[0] for name in outputs]
    return [branches.index(f"a{index}") + choice for index, choice in enumerate(output.tolist())]


def label(outputs: list[str], output: np.ndarray) -> str:
    return " ".join(outputs[column] for column in columns_of(outputs, output))


def names_of(hierarchy: Hierarchy, action_names: Sequence[str] = ()) -> dict[str, Names]:
    """By layer, from the top down. Without `action_names`, an action goes by its number."""
    found = {}
    for layer in hierarchy.layers:
        spaces = layer.spaces
        numbers: Any = range(spaces.first_action, spaces.first_action + spaces.actions)
        if spaces.branches and spaces.dimensions:
            dimensions = enumerate(zip(spaces.dimensions.starts, spaces.branches, strict=True))
            numbers = [f"a{index}={start + k}" for index, (start, size) in dimensions for k in range(size)]
        elif spaces.dimensions:
            numbers = spaces.to_env(np.arange(spaces.actions)).tolist()
        actions = action_names if len(action_names) == spaces.actions and not spaces.branches else numbers
        found[layer.name] = Names(layer.names, [str(name) for name in spaces.outputs or actions])
    return found


@dataclass(frozen=True)
class Reason:
    """One layer at one step. A closed threshold is infinite."""

    winner: str
    output: str
    text: str
    values: dict[str, dict[str, float]]  # by module, then by output
    thresholds: dict[str, float]
    accumulators: dict[str, float]  # empty if the arbiter has none
    fired: list[str]
    masked: list[str]  # the outputs that are not allowed
    plan: dict[str, Any] | None  # the outline of the planner in control
    unvalued: list[str]  # the planners that name a module below, and whose `values` only mark that choice

    def table(self) -> list[str]:
        rows = [["", "module", "accumulator", "threshold", "wants", "value"]]
        for name, values in self.values.items():
            best = max([output for output in values if output not in self.masked] or values, key=values.__getitem__)
            mark = ">" if name == self.winner else "+" if name in self.fired else ""
            accumulator = f"{self.accumulators[name]:.2g}" if self.accumulators else "-"
            level = f"{threshold:.2g}" if (threshold := self.thresholds[name]) <= 1 else "closed"
            rows.append([mark, name, accumulator, level, best, "-" if name in self.unvalued else f"{values[best]:.3g}"])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


class Why(dict[str, Reason]):
    """Each layer's reason, from the top down. It prints as text."""

    def __repr__(self) -> str:
        return "\n".join("\n  ".join([f"{layer}: {reason.text}", *reason.table()]) for layer, reason in self.items())


def explain(
    names: dict[str, Names], traces: dict[str, Trace], row: int, step: int | None = None, above: str | None = None
) -> Why:
    """`row` indexes the traces' first axis: an environment of a batch, or a step of a recording.

    With the row's `step` in its episode, an output that is being held is explained by the decision behind it.
    `above` is what steers the top layer.
    """
    why = Why()
    for layer, (modules, outputs) in names.items():
        now, decided = Decision(names[layer], traces[layer], row), traces[layer].decided
        trace, output = now.trace, label(outputs, now.trace.output)
        if decided is None or decided[row]:
            text = now.text(above)
        elif step is None:
            text = f"It is not time to decide again, so {now.winner} keeps its output {output}."
        else:
            age = int(decided[row::-1].argmax())
            then = Decision(names[layer], traces[layer], row - age, past=True).text(None)
            text = f"It holds {output} until it is time to decide again. At step {step - age}: {then}"
        why[layer] = Reason(
            now.winner,
            output,
            text,
            {m: dict(zip(outputs, q, strict=True)) for m, q in zip(modules, trace.values.tolist(), strict=True)},
            dict(zip(modules, trace.thresholds.tolist(), strict=True)),
            dict(zip(modules, trace.accumulators.tolist(), strict=True)) if now.accumulates else {},
            [modules[index] for index in np.flatnonzero(trace.fired)] if now.accumulates else [],
            [outputs[index] for index in np.flatnonzero(~now.allowed)],
            now.plans.get(now.winner),
            list(now.plans) if now.steers else [],
        )
        above = output
    return why


class Decision:
    """One row of a layer's trace, as sentences. In their templates, [is|was] gives the present and the past tense."""

    def __init__(self, names: Names, trace: Trace, row: int, past: bool = False) -> None:
        (self.modules, self.outputs), self.past = names, past
        self.arbiter, self.plans, self.steers = trace.notes(row)
        self.trace: Any = Trace(*(x if x is None or callable(x) else x[row] for x in trace))  # type: ignore[arg-type]
        self.winner, self.open = self.modules[self.trace.winner], np.flatnonzero(self.trace.thresholds <= 1).tolist()
        self.allowed = np.ones(len(self.outputs), bool) if self.trace.mask is None else self.trace.mask
        self.chosen = columns_of(self.outputs, self.trace.output)
        self.accumulates = self.trace.fired is not None and not isinstance(self.arbiter, VOTES | PriorityArbiter)
        self.is_vote = isinstance(self.arbiter, VOTES) and len(self.open) > 1

    def text(self, above: str | None) -> str:
        plan = self.plans.get(self.winner)
        sentences = [*self._gate(above), *self._control()]
        if plan:
            sentences.append(plan_in_words(self.winner, plan, self.past))
        return " ".join(sentences if plan and self.steers else [*sentences, *self._fatigue(), *self._choice()])

    def _say(self, template: str, *words: object) -> str:
        return TENSES.sub(r"\2" if self.past else r"\1", template).format(*words)

    def _names(self, indices: Sequence[int]) -> str:
        return listed([self.modules[index] for index in indices], "modules")

    def _label(self, columns: list[int]) -> str:
        return " ".join(self.outputs[column] for column in columns)

    def _best(self, values: np.ndarray, allowed: np.ndarray | bool = True) -> list[int]:
        """The column of the highest value, in each branch of the action."""
        starts = np.subtract(self.chosen, self.trace.output).tolist()
        branches = np.split(np.where(allowed, values, -np.inf), starts[1:])
        return [start + int(branch.argmax()) for start, branch in zip(starts, branches, strict=True)]

    def _gate(self, above: str | None) -> Iterator[str]:
        if len(self.open) < len(self.modules):
            state = "nly {1} [is|was] open" if len(self.open) == 1 else "nly {1} [are|were] open"
            template = ("O" if above is None else "With {0} from above, o") + state
            closed = "Every module [is|was] closed"
            yield self._say(f"{template if self.open else closed}.", above, self._names(self.open))

    def _control(self) -> Iterator[str]:
        now, winner = self.trace, self.winner
        if self.open == [now.winner] or self.is_vote:
            return
        if not self.accumulates:
            built_in = isinstance(self.arbiter, VOTES | PriorityArbiter)
            yield self._say(
                "{} [comes|came] first by priority." if built_in else "The arbiter [names|named] {}.", winner
            )
        elif now.fired[now.winner]:
            level, threshold = apart(now.accumulators[now.winner], now.thresholds[now.winner], 2)
            fires = self._say(
                "{} [fires|fired], with its accumulator at {} over a threshold of {}", winner, level, threshold
            )
            rivals = [index for index in np.flatnonzero(now.fired).tolist() if index != now.winner]
            margins = now.accumulators - now.thresholds
            lead = margins[now.winner] - margins[rivals].max(initial=-np.inf)
            how = "by a wider margin than" if lead > 0 else "tied with but ranked before" if lead == 0 else "along with"
            yield f"{fires}, {how} {self._names(rivals)}." if rivals else f"{fires}."
        elif now.fired.any() or not isinstance(self.arbiter, AbamArbiter):
            yield self._say("{} [acts|acted] without firing.", winner)
        elif self.arbiter.fallback == "priority":
            yield self._say("None [fires|fired], so it [falls|fell] to {}, the first by priority.", winner)
        else:
            yield self._say("None [fires|fired], so control [rests|rested] with {}.", winner)

    def _fatigue(self) -> Iterator[str]:
        """Of each module with a say, if it would have wanted another output."""
        now = self.trace
        for index in () if now.rested is None else self.open if self.is_vote else [now.winner]:
            wanted = self._best(now.rested[index], self.allowed)
            if wanted not in (self.chosen, self._best(now.values[index], self.allowed)):
                yield self._say(
                    "{} [has|had] tired of {}, which [keeps|kept] bringing it back to this observation: "
                    "its value [is|was] lowered from {} to {}.",
                    self.modules[index],
                    self._label(wanted),
                    *apart(now.rested[index, wanted[0]], now.values[index, wanted[0]]),
                )

    def _choice(self) -> Iterator[str]:
        now, output = self.trace, self._label(self.chosen)
        if self.is_vote:
            vote = "In the open modules' vote, {} [has|had] the highest weighted sum. {} [is|was] most in favour."
            yield self._say(vote, output, self.winner)
            return
        values = now.values[now.winner]
        best, top = self._best(values, self.allowed), self._best(values)
        value, most = values[self.chosen].mean(), values[best].mean()
        if masked := values[top].mean() > most:
            yield self._say("{} [is|was] masked.", self._label([x for x in top if not self.allowed[x]]))
        if value >= most:
            among = " of those allowed" * bool(masked)
            tied = len(best) == 1 and (values[self.allowed] == value).sum() > 1
            how = "one of several that it [values|valued] most" if tied else "which it [values|valued] most"
            yield self._say(f"{{}} [chooses|chose] {{}}, {how}{among} ({{:.3g}}).", self.winner, output, value)
            return
        high, low = apart(most, value)
        own = self._say("{} [values|valued] {} most ({}), ", self.winner, self._label(best), high)
        yield own + self._say(self._overruled(), output, low, self._names(self._wanting()))

    def _wanting(self) -> list[int]:
        return [index for index in self.open if self._best(self.trace.values[index], self.allowed) == self.chosen]

    def _overruled(self) -> str:
        """The template that says why the output is not the winner's best."""
        if not isinstance(self.arbiter, AbamArbiter | PriorityArbiter):
            return "but the arbiter [chooses|chose] {0} ({1})."
        if getattr(self.arbiter, "evidence", None) == "per_output":
            return "but {0} ({1}) [has|had] gathered more evidence over the last steps."
        suits = "[is|was] best for {2}" if self._wanting() else "[suits|suited] the other open modules better"
        return f"but {{0}} ({{1}}) [is|was] within the connection's indifference, and {suits}."
