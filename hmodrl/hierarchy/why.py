"""Puts one step's traces into words, layer by layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Trace

MAX_LISTED = 4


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

    def table(self) -> list[str]:
        rows = [["", "module", "accumulator", "threshold", "wants", "value"]]
        for name, values in self.values.items():
            best, threshold = max(values, key=values.__getitem__), self.thresholds[name]
            mark = ">" if name == self.winner else "+" if name in self.fired else ""
            accumulator = f"{self.accumulators[name]:.2f}" if self.accumulators else "-"
            level = f"{threshold:.2f}" if threshold <= 1 else "closed"
            rows.append([mark, name, accumulator, level, best, f"{values[best]:.3g}"])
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
        now, decided = _at(traces[layer], row), traces[layer].decided
        winner, output = modules[now.winner], label(outputs, now.output)
        if decided is None or decided[row]:
            text = _decision(now, modules, outputs, above)
        elif step is None:
            text = f"It is not time to decide again, so {winner} keeps its output {output}."
        else:
            age = int(decided[row::-1].argmax())
            then = _decision(_at(traces[layer], row - age), modules, outputs, None)
            text = f"It holds {output}, as decided at step {step - age}: {then}"
        accumulators = [] if now.accumulators is None else now.accumulators.tolist()
        why[layer] = Reason(
            winner,
            output,
            text,
            {m: dict(zip(outputs, q, strict=True)) for m, q in zip(modules, now.values.tolist(), strict=True)},
            dict(zip(modules, now.thresholds.tolist(), strict=True)),
            dict(zip(modules, accumulators, strict=False)),
            [] if now.fired is None else [modules[index] for index in np.flatnonzero(now.fired)],
        )
        above = output
    return why


def _at(trace: Trace, row: int) -> Trace:
    return Trace(*(None if field is None else field[row] for field in trace))


def _decision(now: Trace, modules: list[str], outputs: list[str], above: str | None) -> str:
    return " ".join(filter(None, [_gate(now, modules, above), _control(now, modules), _choice(now, modules, outputs)]))


def _listed(names: list[str]) -> str:
    if len(names) > MAX_LISTED:
        return f"{len(names)} modules"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _gate(now: Trace, modules: list[str], above: str | None) -> str:
    is_open = [modules[index] for index in np.flatnonzero(now.thresholds <= 1)]
    if len(is_open) == len(modules):
        return ""
    verb = "are" if len(is_open) > 1 else "is"
    state = f"only {_listed(is_open)} {verb} open." if is_open else "every module is closed."
    return state[0].upper() + state[1:] if above is None else f"With {above} from above, {state}"


def _control(now: Trace, modules: list[str]) -> str:
    winner = modules[now.winner]
    if now.accumulators is None or now.fired is None:
        return f"{winner} is the only module." if len(modules) == 1 else f"The arbiter names {winner}."
    if not now.fired[now.winner]:
        return f"{winner} acts without firing." if now.fired.any() else f"None fires, so it falls to {winner}."
    accumulator, threshold = now.accumulators[now.winner], now.thresholds[now.winner]
    fires = f"{winner} fires, with its accumulator at {accumulator:.2f} over a threshold of {threshold:.2f}"
    rivals = [index for index in np.flatnonzero(now.fired) if index != now.winner]
    if not rivals:
        return f"{fires}."
    lead = accumulator - threshold - (now.accumulators - now.thresholds)[rivals].max()
    how = "by a wider margin than" if lead > 0 else "tied with but ranked before" if lead == 0 else "along with"
    return f"{fires}, {how} {_listed([modules[index] for index in rivals])}."


def _choice(now: Trace, modules: list[str], outputs: list[str]) -> str:
    values = now.values[now.winner]
    if np.ndim(now.output):
        value = values[columns_of(outputs, now.output)].mean()
        return f"The output is {label(outputs, now.output)}, which it values at {value:.3g}."
    chosen, best = outputs[now.output], values.argmax()
    if values[now.output] == values[best]:
        return f"It chooses {chosen}, which it values most ({values[best]:.3g})."
    wanting = np.flatnonzero((now.values[:, now.output] == now.values.max(1)) & (now.thresholds <= 1))
    suits = f", which is best for {_listed([modules[index] for index in wanting])}" if len(wanting) else ""
    return (
        f"On its own it values {outputs[best]} most ({values[best]:.3g}), "
        f"but the output is {chosen} ({values[now.output]:.3g}){suits}."
    )
