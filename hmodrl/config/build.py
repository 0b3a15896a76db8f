"""Builds a hierarchy from an expanded config."""

import inspect
import zlib
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hmodrl import kinds, settings
from hmodrl.abam.gates import Gate, GateFunction
from hmodrl.config.expand import top_down
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.io.modules import load_weights, read_description
from hmodrl.spaces import MASK, Spaces


def build(config: settings.Config, spaces: Spaces) -> Hierarchy:
    layers: list[Layer] = []
    for name in top_down(config.layers):
        above = list(layers[-1].spaces.outputs) if layers else []
        layers.append(_layer(name, config, spaces, above))
    for upper, lower in pairwise(layers):
        for member in upper.members:
            if look_below := getattr(member.module, "look_below", None):  # a planner reads the lower values
                look_below(lower.values, dict(zip(lower.names, lower.members, strict=True)))
    return Hierarchy(layers)


def _layer(name: str, config: settings.Config, spaces: Spaces, above: list[str]) -> Layer:
    layer, where = config.layers[name], f"layers.{name}"
    if layer.outputs:
        named = {"actions": len(layer.outputs), "first_action": 0, "outputs": tuple(layer.outputs)}
        spaces = spaces.model_copy(update=named)
    if layer.decide.when and spaces.part(layer.decide.when).size != 1:
        raise UserError(f"{where}.decide.when needs a part with one value, and {layer.decide.when} has more.")
    modules: dict[str, Any] = layer.modules
    members = [_member(key, module, spaces, config, f"{where}.modules.{key}") for key, module in modules.items()]
    members.sort(key=lambda member: member.rank)
    offered = {
        "names": [member.name for member in members],
        "outputs_above": above,
        "spaces": spaces,
        "network": config.network,
        "rng": _rng(config.seed, where),
    }
    gate = _gate(layer.gate or settings.Kind(kind="rule" if above else "fixed"), f"{where}.gate", offered)
    connection = layer.connection or settings.Kind(kind="abam" if len(members) > 1 else "priority")
    where += ".connection"
    arbiter = kinds.make(kinds.find("arbiter", connection.kind, where), connection.args, where, **offered)
    return Layer(name, members, spaces, gate, arbiter, layer.decide)


def _gate(config: settings.Kind, where: str, offered: dict[str, Any]) -> Gate:
    args = config.args
    load, maker = args.pop("load", None), kinds.find("gate", config.kind, where)
    if not inspect.isclass(maker):
        return GateFunction(partial(maker, **args), offered["names"], offered["outputs_above"])
    gate = kinds.make(maker, args, where, **offered)
    if load is not None:
        load_weights(getattr(gate, "weights", {}), Path(load).expanduser())
    return gate


def _member(name: str, config: settings.Module, offered: Spaces, run: settings.Config, where: str) -> Member:
    network = settings.parse(settings.Network, config.network, f"{where}.network")
    folder = Path(config.load).expanduser() if config.load else None
    saved = read_description(folder, trust=True) if folder else None  # expanding has checked it
    if saved and not saved.spaces.fits(offered):
        raise UserError(f"{where}: {folder} does not fit here.\n  It needs {saved.spaces}.\n  Here is {offered}.")
    try:
        spaces = offered.reading([*(config.inputs or ()), *filter(None, [network.remember_when])])
    except UserError as error:
        raise UserError(f"{where}.inputs: {error}") from None
    if spaces.outputs and MASK in spaces.parts:
        raise UserError(f"{where}.inputs: only the lowest layer can read {MASK}.")

    aim = kinds.find("objective", config.objective.kind, f"{where}.objective")
    if inspect.isclass(aim):
        objective = kinds.make(aim, config.objective.args, f"{where}.objective", spaces=offered)
    else:
        objective = partial(aim, **config.objective.args)
    maker, rng = kinds.find("module", config.kind, where), _rng(run.seed, where)
    if inspect.isclass(maker):
        module = kinds.make(maker, config.args, f"{where}.args", spaces=spaces, network=network, rng=rng)
    else:
        module = partial(maker, **config.args)
    member = Member(name, module, objective, spaces, config)
    if folder and saved:
        member.spread, member.gap = saved.spread, saved.gap
        load_weights(member.weights, folder)
    return member


def _rng(seed: int, key: str) -> np.random.Generator:
    """A part's first weights depend on its own name, and not on its neighbours."""
    return np.random.default_rng([seed, zlib.crc32(key.encode())])
