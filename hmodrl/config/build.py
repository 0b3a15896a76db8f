"""Builds a hierarchy from an expanded config."""

import importlib
import inspect
import zlib
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from hmodrl import kinds, schema, settings
from hmodrl.abam.arbiters import Arbiter
from hmodrl.abam.gates import Gate, GateFunction
from hmodrl.config.expand import top_down
from hmodrl.errors import UserError
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.layer import Layer, Member
from hmodrl.io.modules import WEIGHTS, load_weights, read_description, read_like
from hmodrl.io.objects import Saved
from hmodrl.live import Live, import_code, opened
from hmodrl.machine import to_be_filled_from
from hmodrl.networks.module import Module
from hmodrl.networks.network import UNMEASURED
from hmodrl.objectives import Objective, Transition
from hmodrl.spaces import MASK, Part, Spaces
from hmodrl.vector.generators import own_randomness


def build(config: settings.Config, spaces: Spaces) -> Hierarchy:
    layers: list[Layer] = []
    handed: dict[str, Part] = {}
    for name in top_down(config.layers):
        above = list(layers[-1].spaces.outputs) if layers else []
        layers.append(layer := _layer(name, config, spaces.model_copy(update={"parts": spaces.parts | handed}), above))
        layer.blanks = {key: np.zeros((1, *part.shape), part.dtype) for key, part in handed.items()}
        handed |= {key: part for member in layer.members for key, part in member.module.hands.items()}
        for key in handed.keys() & spaces.parts.keys():
            raise UserError(f"layers.{name} hands down {key}, and the observation has such a part. Rename that part.")
    for upper, lower in pairwise(layers):
        for member in upper.members:
            member.module.look_below(lower.values, dict(zip(lower.names, lower.members, strict=True)))
    encoders = [m.settings.encoder.kind for layer in layers for m in layer.members if m.settings.encoder]
    networks = [id(kind.get()) for kind in encoders if isinstance(kind, Live) and hasattr(kind.get(), "training")]
    if len(set(networks)) < len(networks):
        raise UserError("Two modules have the same encoder, which can hold only one's learning. Use copy.deepcopy.")
    hierarchy = Hierarchy(layers)
    if config.events and set(config.events) != set(hierarchy.events):
        known = ", ".join(hierarchy.events) or "none. Use experiment=tasks"
        raise UserError(f"events are {', '.join(config.events)}, and the agent's planner was made for {known}.")
    hierarchy.set_task(config.task, bool(schema.under(config.typed or (), "task")))
    return hierarchy


def _layer(name: str, config: settings.Config, spaces: Spaces, above: list[str]) -> Layer:
    layer, where = config.layers[name], f"layers.{name}"
    around = {"env_spaces": spaces, "outputs_above": above}
    if layer.outputs:
        spaces = spaces.choosing(tuple(layer.outputs))
    if layer.decide.when and spaces.part(layer.decide.when).size != 1:
        raise UserError(f"{where}.decide.when needs a part with one value, and {layer.decide.when} has more.")
    modules: dict[str, Any] = layer.modules
    members = [_member(key, x, spaces, around, config, f"{where}.modules.{key}") for key, x in modules.items()]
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
    arbiter = _part("arbiter", Arbiter, connection.kind, connection.args, f"{where}.connection", **offered)
    if layer.hold == "auto":
        raise UserError(f"{where}.hold=auto is measured before training. Give a number of steps.")
    decide = layer.decide if layer.hold == 1 else settings.Decide(every=layer.hold)
    return Layer(name, members, spaces, gate, arbiter, decide, checked=layer.checked)


def _part(family: str, protocol: type, kind: Any, args: dict[str, Any], where: str, **offered: Any) -> Any:
    """A class is made from `args`. A function, or an object that is already made, is called with them."""
    maker = kinds.find(family, kind, where)
    if inspect.isclass(maker):
        return kinds.adapted(kinds.make(maker, args, where, **offered), protocol)
    return kinds.adapted(partial(maker, **opened(args)) if args else maker, protocol)


def _gate(config: settings.Kind, where: str, offered: dict[str, Any]) -> Gate:
    args = config.args
    load, maker = args.pop("load", None), kinds.find("gate", config.kind, where)
    with to_be_filled_from(load and Path(load).expanduser() / WEIGHTS):
        gate = _part("gate", Gate, config.kind, args, where, **offered)
    if not inspect.isclass(maker):
        gate = GateFunction(gate, offered["names"], offered["outputs_above"])
    if load is not None:
        load_weights(gate.weights, Path(load).expanduser())
    return gate


class _Absent(Objective):
    """An objective that was saved as an object, and cannot be opened. Acting needs none."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def check(self) -> None:
        raise UserError(self.reason)

    def __call__(self, transition: Transition) -> Any:
        self.check()


def _objective(config: settings.Objective, spaces: Spaces, where: str) -> Objective:
    if isinstance(config.kind, Saved) and config.kind.obstacle and not config.kind.entry.get("acts"):
        return _Absent(config.kind.obstacle)
    return _part("objective", Objective, config.kind, config.args, where, spaces=spaces)


def _encoder(config: settings.Kind | None, spaces: Spaces, rng: np.random.Generator, where: str) -> Any:
    """A `torch.nn.Module` as it is, or the one that a class or function makes from the seed."""
    if config is None:
        return None
    maker = config.kind.get() if isinstance(config.kind, Live) else import_code(config.kind)
    if hasattr(maker, "training"):
        return maker
    importlib.import_module("torch")
    with own_randomness(rng.spawn(1)[0].integers(2**31, size=1).tolist()):
        return kinds.make(maker, config.args, where, spaces=spaces)


def _member(
    name: str, config: settings.Module, offered: Spaces, around: dict[str, Any], run: settings.Config, where: str
) -> Member:
    """`around` is what else a module's class may ask for."""
    network = schema.parse(settings.Network, config.network, f"{where}.network")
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

    if config.encoder and config.kind != "dqn":
        raise UserError(f"{where}.encoder: only a DQN module takes one.")

    objective, rng = _objective(config.objective, offered, f"{where}.objective"), _rng(run.seed, where)
    own = {"encoder": _encoder(config.encoder, spaces, rng, f"{where}.encoder")} if config.kind == "dqn" else {}
    with to_be_filled_from(folder and folder / WEIGHTS):
        module = _part(
            "module",
            Module,
            config.kind,
            config.args,
            where + ".args" * bool(config.args),
            spaces=spaces,
            network=network,
            rng=rng,
            **around,
            **own,
        )
    member = Member(name, module, objective, spaces, config)
    if folder and saved:
        member.spread, member.gap, member.loop_value = saved.spread, saved.gap, saved.loop_value
        if module.set_weights:
            module.set_weights(read_like(member.weights, folder))
        else:
            load_weights(member.weights, folder)
        if (
            config.kind == "dqn"
            and not isinstance(config.objective.kind, Live)
            and config.objective.model_dump() != saved.objective.model_dump()
        ):
            member.weights["unit"][...] = UNMEASURED  # the new objective's rewards may be of any size
    return member


def _rng(seed: int, key: str) -> np.random.Generator:
    """A part's first weights depend on its own name, and not on its neighbours."""
    return np.random.default_rng([seed, zlib.crc32(key.encode())])
