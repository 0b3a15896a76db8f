"""Points out a poor result, and the modules that never learned or never fire."""

from collections.abc import Iterator

import numpy as np

from hmodrl import schema
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Member, Trace
from hmodrl.hierarchy.record import Recording
from hmodrl.monitor.report.runs import Run, Summary
from hmodrl.networks.network import UNMEASURED
from hmodrl.networks.stack import DqnModule

SHORTFALL = 0.25  # of the optimum's size
TASK_DONE = 0.9  # of the episodes


def of_result(summary: Summary | None) -> Iterator[str]:
    if summary is None:
        yield "It is unfinished, and shown as it was last saved. hmodrl resume goes on with it."
        return
    score = summary.eval
    if score.capped_episodes:
        yield f"{score.capped_episodes} of its episodes never ended, and were stopped."
    if score.optimum and score.optimum - score.return_mean > SHORTFALL * abs(score.optimum):
        yield f"Its return of {score.return_mean:.3g} is far below the optimum of {score.optimum:.3g}."
    if score.task_done is not None and score.task_done < TASK_DONE:
        yield f"It does its task in only {score.task_done:.0%} of the episodes."
    if not score.reliable:
        yield "Its return is an estimate from data that is too thin for this policy."


def of_modules(run: Run, hierarchy: Hierarchy, untrained: Hierarchy, recording: Recording) -> Iterator[str]:
    """`untrained` is the same hierarchy with the weights that its seed starts it on."""
    episodes, chosen = recording.episode[-1] + 1, run.summary.chosen if run.summary else {}
    within = f"in {episodes} episodes" if episodes > 1 else "in the episode played"
    for layer in hierarchy.layers:
        is_arranged = layer.mixture or schema.under(chosen, f"layers.{layer.name}")  # silence was chosen on merit
        for index, member in enumerate(layer.members):
            who, trace = f"The module {member.name} of the layer {layer.name}", recording.traces[layer.name]
            success = run.curves.get(f"modules/{layer.name}/{member.name}/success", [])
            if cause := _unlearned(member, untrained[layer.name].member(member.name), success):
                yield f"{who} never learned: {cause}."
            above = hierarchy.above(layer)
            is_planned = above and any(one.module.outline for one in above.members)
            is_unneeded = above and member.settings.threshold is None and not (trace.thresholds[:, index] <= 1).any()
            if not (is_arranged or is_planned or is_unneeded or len(layer.members) == 1) and (
                fault := _silent(trace, index)
            ):
                yield f"{who} {fault.format(within=within)}."


def _unlearned(member: Member, untrained: Member, success: list[tuple[int, float]]) -> str | None:
    if member.weights and all(np.array_equal(member.weights[key], x) for key, x in untrained.weights.items()):
        return "its weights are those it started with"
    if isinstance(member.module, DqnModule) and (member.weights["unit"] == UNMEASURED).all():
        return "its objective gave no reward in all of training"
    if (
        (member.objective.step_reward or member.objective.info_keys)
        and success
        and not any(share for _, share in success)
    ):
        return "it did not once reach its objective in training"
    return None


def _silent(trace: Trace, index: int) -> str | None:
    acts, is_open = (trace.winner == index).any(), trace.thresholds[:, index] <= 1
    if trace.accumulators is None or trace.fired is None:
        return None if acts else "is never in control {within}"
    if trace.fired[:, index].any():
        return None if acts else "fires, but is never in control {within}"
    if not is_open.any():
        return "never fires {within}: it is closed at every step"
    peak, lowest = trace.accumulators[is_open, index].max(), trace.thresholds[is_open, index].min()
    cause = f"its accumulator peaks at {peak:.2f} while open, and its lowest threshold is {lowest:.2f}"
    return "never fires {within}" + ", and acts only when none does" * bool(acts) + f": {cause}"
