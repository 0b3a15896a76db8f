"""The whole hierarchy as one ONNX graph, traced from the very code that acts."""

import io
import json
import logging
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxscript import ir
from onnxscript import opset18 as op
from torch.utils import _pytree as pytree

from hmodrl.abam.arbiters import FORBIDDEN
from hmodrl.arrays import Observation, State, pick
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Trace
from hmodrl.hierarchy.why import names_of
from hmodrl.spaces import Part, Spaces

TRIAL_ENVS, TRIAL_STEPS = 7, 30
MAX_OFFSET = 1e4  # in units of an input's scale
AGREEMENT = 0.97  # two runtimes round differently, and may break a near tie differently


class _NotATensor(Exception):
    def __init__(self, part: object) -> None:
        super().__init__("it answers with a NumPy array.")
        self.part = part


class Graph(torch.nn.Module):
    """`Hierarchy.step`, from a flat list of tensors to named tensors."""

    def __init__(self, hierarchy: Hierarchy, spaces: Spaces) -> None:
        super().__init__()
        self.hierarchy, self.spaces = hierarchy, spaces
        self.example: State = None

    def inputs(self, obs: Observation, state: State, first: Any) -> dict[str, Any]:
        return {f"obs.{name}": obs[name] for name in self.spaces.parts} | {"first": first} | _named(state, "state")

    def forward(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        given = iter(tensors)
        obs, first = {name: next(given) for name in self.spaces.parts}, next(given)
        state = pytree.tree_map(lambda leaf: leaf if leaf is None else next(given), self.example)
        action, state, traces = self.hierarchy.step(obs, state, first)
        found = {"action": self.spaces.to_env(action)} | _named(state, "next_state")
        for layer, trace in traces.items():
            shown = {"winner": trace.winner, "values": trace.values, "accumulators": trace.accumulators}
            found |= _named(shown | {"thresholds": trace.thresholds}, f"trace.{layer}")
        return {name: tensor.clone() for name, tensor in found.items()}  # each output needs a node of its own


def _named(tree: State, prefix: str) -> dict[str, Any]:
    return {
        ".".join([prefix, *(str(getattr(key, "key", getattr(key, "idx", key))) for key in path)]): leaf
        for path, leaf in pytree.tree_leaves_with_path(tree)
        if leaf is not None
    }


def to_onnx(hierarchy: Hierarchy, spaces: Spaces) -> bytes:
    """A model that has been seen to act as the hierarchy does."""
    spaces = _narrowed(spaces, hierarchy)
    graph = Graph(hierarchy, spaces)
    obs = pytree.tree_map(torch.tensor, _random_observation(spaces, np.random.default_rng(0)))
    first = torch.ones(TRIAL_ENVS, dtype=torch.bool)
    with _quiet():
        try:
            _require_tensors(hierarchy, obs, first)
            _, graph.example, _ = hierarchy.step(obs, None, first)
            inputs = graph.inputs(obs, graph.example, first)
            tensors = tuple(torch.as_tensor(array).clone() for array in inputs.values())
            shapes = (({0: torch.export.Dim.DYNAMIC},) * len(tensors),)
            program = torch.export.export(graph.eval(), tensors, dynamic_shapes=shapes, strict=False)
            converted: Any = torch.onnx.export(
                program,
                input_names=list(inputs),
                output_names=list(graph(*tensors)),
                verbose=False,
                opset_version=18,
                custom_translation_table={torch.ops.aten.where.self: _where},
            )
        except Exception as error:
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
            raise UserError(
                f"Cannot export {_culprit(hierarchy, error)}. A part must compute on PyTorch tensors, with no "
                f"branch on their values and no NumPy call. A trial on random observations gave: {reason}"
            ) from None
    model = converted.model_proto
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "envs"
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    layers = {layer: names._asdict() for layer, names in names_of(hierarchy).items()}
    model.metadata_props.add(key="hmodrl.layers", value=json.dumps(layers))
    _require_agreement(encoded := model.SerializeToString(), graph)
    return encoded


def _narrowed(spaces: Spaces, hierarchy: Hierarchy) -> Spaces:
    """Numbers go in as float32, unless their offset is so large that it would round away what a module reads."""
    weights = [member.weights for layer in hierarchy.layers for member in layer.members]
    parts = {}
    for name, part in spaces.parts.items():
        offsets = [abs(w[f"mean.{name}"] * w[f"gain.{name}"]).max() for w in weights if f"gain.{name}" in w]
        parts[name] = part.model_copy(update={"wide": part.wide and max(offsets, default=0) > MAX_OFFSET})
    return spaces.model_copy(update={"parts": parts})


def _where(condition: Any, new: Any, old: Any) -> Any:
    """onnxruntime has no Where for booleans, which a history of flags needs."""
    if getattr(new, "dtype", None) == ir.DataType.BOOL:
        return op.Or(op.And(condition, new), op.And(op.Not(condition), old))
    return op.Where(condition, new, old)


def _require_tensors(hierarchy: Hierarchy, obs: Observation, first: torch.Tensor) -> None:
    """A NumPy answer would only fail later, in the connection, which would then take the blame."""
    for layer in hierarchy.layers:
        answers = [(bank.call, bank.call(obs, None, first)[0]) for bank in layer.banks]
        for part, answer in [*answers, (layer.gate, layer.gate(torch.zeros_like(first, dtype=torch.int64), obs))]:
            if not isinstance(answer, torch.Tensor):
                raise _NotATensor(part)


def _culprit(hierarchy: Hierarchy, error: Exception) -> str:
    """The outermost part that was running when `error` was raised."""
    parts = {}
    for layer in hierarchy.layers:
        parts[id(layer.gate)] = f"the gate of the layer {layer.name}"
        parts[id(layer.arbiter)] = f"the connection of the layer {layer.name}"
        for bank in layer.banks:
            members = [layer.members[index] for index in bank.indices]
            named = ", ".join(member.name for member in members)
            parts[id(bank.call)] = f"the module {named} ({members[0].settings.kind}) of the layer {layer.name}"
        for member in layer.members:
            for part in (member.objective, member.objective.reached or member.objective):
                parts[id(part)] = f"the objective of the module {member.name} of the layer {layer.name}"
    running = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    suspects = [error.part] if isinstance(error, _NotATensor) else running
    return next((parts[id(part)] for part in suspects if id(part) in parts), "the hierarchy")


def _require_agreement(model: bytes, graph: Graph) -> None:
    """Code that draws random numbers or keeps state of its own can be traced, and then acts otherwise."""
    try:
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise UserError(f"Cannot export the hierarchy, because onnxruntime refuses it: {error}") from None
    rng, state, agreed = np.random.default_rng(1), None, []
    zeros = pytree.tree_map_only(torch.Tensor, lambda tensor: np.zeros_like(tensor.numpy()), graph.example)
    for step in range(TRIAL_STEPS):
        obs, first = _random_observation(graph.spaces, rng), rng.random(TRIAL_ENVS) < (0.1 if step else 1)
        names = [f"trace.{layer.name}.values" for layer in graph.hierarchy.layers]
        action, *values = session.run(["action", *names], graph.inputs(obs, state or zeros, first))
        expected, state, traces = graph.hierarchy.step(obs, state, first)
        same = (action == graph.spaces.to_env(expected)).reshape(TRIAL_ENVS, -1)
        tied = not graph.spaces.branches and _left_to_rounding(traces[graph.hierarchy.layers[-1].name], values[-1])
        agreed.append(same | np.reshape(tied, (-1, 1)))
        for layer, found in zip(graph.hierarchy.layers, values, strict=True):
            wanted = traces[layer.name].values
            for index in np.flatnonzero(abs(found - wanted).max((0, 2)) > 0.01 * abs(wanted).max((0, 2)) + 1e-5):
                raise UserError(
                    f"Cannot export the module {layer.names[index]} of the layer {layer.name}: it gives other "
                    "values under ONNX. Does it draw random numbers, or keep state outside `state`?"
                )
    if np.mean(agreed) < AGREEMENT:
        raise UserError("Cannot export the gates and connections: under ONNX they choose other actions.")


def _left_to_rounding(trace: Trace, exported: np.ndarray) -> np.ndarray:
    """`[envs]`: the two runtimes round the winner's values differently, by enough to swap its two best actions."""
    values, rounding = pick(trace.values, trace.winner), abs(pick(exported - trace.values, trace.winner)).max(1)
    best = np.sort(values if trace.mask is None else np.where(trace.mask, values, FORBIDDEN))[:, -2:]
    return (rounding > 0) & (np.ptp(best, 1) <= 2 * rounding)


def _random_observation(spaces: Spaces, rng: np.random.Generator) -> Observation:
    return {name: _random_part(part, rng) for name, part in spaces.parts.items()}


def _random_part(part: Part, rng: np.random.Generator) -> np.ndarray:
    """Classes are int64 in the graph, whatever their number."""
    shape = (TRIAL_ENVS, *part.shape)
    if part.classes:
        return part.start + rng.integers(part.classes, size=shape)
    draws = rng.standard_normal(shape) if part.kind == "numbers" else rng.integers(256, size=shape)
    return draws > 63 if part.kind == "flags" else draws.astype(part.dtype)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of much that does not concern us, and prints a half-made graph when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
