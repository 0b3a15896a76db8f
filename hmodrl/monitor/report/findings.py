"""Points out the modules that never learned or never fire."""

from collections.abc import Iterator

import numpy as np

from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Member, Trace
from hmodrl.hierarchy.record import Recording
from hmodrl.networks.network import UNMEASURED
from hmodrl.networks.stack import DqnModule

Curves = dict[str, list[tuple[int, float]]]


def findings(hierarchy: Hierarchy, untrained: Hierarchy, recording: Recording, curves: Curves) -> Iterator[str]:
    """`untrained` is the same hierarchy with the weights that its seed starts it on."""
    episodes = recording.episode[-1] + 1
    within = f"in {episodes} episodes" if episodes > 1 else "in the episode played"
    for layer in hierarchy.layers:
        for index, member in enumerate(layer.members):
            who = f"The module {member.name} of the layer {layer.name}"
            success = curves.get(f"modules/{layer.name}/{member.name}/success", [])
            if cause := _unlearned(member, untrained[layer.name].member(member.name), success):
                yield f"{who} never learned: {cause}."
            if fault := _silent(recording.traces[layer.name], index):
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
