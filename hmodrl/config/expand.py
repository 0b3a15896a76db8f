"""Writes a config's layers out in full: in order, with every module named and every default filled in."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hmodrl import schema, settings
from hmodrl.config.blends import blend_modules, steered
from hmodrl.config.loading import loaded
from hmodrl.errors import UserError, choices
from hmodrl.io.modules import DESCRIPTION, read_description
from hmodrl.spaces import MASK, Spaces

Targets = dict[str, dict[str, Any]]


def top_down(layers: dict[str, settings.Layer]) -> list[str]:
    """The layers' names, by following `above`."""
    if not layers:
        raise UserError("The config has no layers. Start from an experiment, such as experiment=dqn.")
    below: dict[str | None, str] = {}
    for name, layer in layers.items():
        if layer.above is not None and layer.above not in layers:
            raise UserError(f"layers.{name}.above: there is no layer {layer.above!r}. {choices(layer.above, layers)}")
        if layer.above in below:
            where = f"under {layer.above}" if layer.above else "at the top"
            raise UserError(f"The layers {below[layer.above]} and {name} are both {where}. Set `above` on one.")
        below[layer.above] = name
    order: list[Any] = [None]
    while order[-1] in below:
        order.append(below[order[-1]])
    if circle := sorted(layers.keys() - order):
        raise UserError(f"The layers {', '.join(circle)} are above one another in a circle.")
    return order[1:]


def expand(
    config: settings.Config, spaces: Spaces, targets: Targets, trust: bool, learns: bool = True
) -> settings.Config:
    """Unless it `learns`, every loaded module counts as frozen."""
    layers: dict[str, settings.Layer] = {}
    offered: list[str] | None = None  # the lowest layer's outputs are the environment's actions
    for name in reversed(top_down(config.layers)):
        layer, where = config.layers[name], f"layers.{name}"
        named = named_modules(layer, spaces, targets, where, config.events or ())
        named = {key: data for key, data in named.items() if data is not None}
        if len(named) > settings.MAX_MODULES:
            raise UserError(f"{where} has {len(named):,} modules, past the limit of {settings.MAX_MODULES:,}.")
        modules = {}
        for key, data in sorted(named.items()):
            module = schema.parse(settings.Module, data, f"{where}.modules.{key}")
            if module.load is not None:
                module = loaded(module, config, (name, key), targets, trust, learns)
            else:
                module = steered(module, config.preference, spaces)
            modules[key] = _filled(module, config, spaces)
        if not modules:
            raise UserError(f"{where} has no modules.")
        if len({key.casefold() for key in modules}) < len(modules):
            raise UserError(f"{where} has modules whose names differ only in case, which some disks confuse.")
        if offered is None and (layer.outputs or layer.decide != settings.Decide()):
            raise UserError(f"{where} is the lowest layer: it takes no outputs or decide. `hold` holds its action.")
        if offered is not None and layer.hold != 1:
            raise UserError(f"{where}.hold is for the lowest layer. An upper one holds its output by decide.every.")
        outputs = None if offered is None else layer.outputs or _saved_outputs(modules, trust) or offered
        filled = {"modules": modules, "module_per": None, "each": settings.Module(), "load": None, "outputs": outputs}
        layers = {name: layer.model_copy(update=filled | {"blends": 0})} | layers
        offered = [key for key, module in modules.items() if module.threshold is None] or list(modules)
    return config.model_copy(update={"layers": layers})


def named_modules(
    layer: settings.Layer, spaces: Spaces, targets: Targets, where: str, events: Sequence[str] = ()
) -> dict[str, Any]:
    """Each module's keys: those of `each`, then what `module_per` and `load` give it, then its own."""
    each = layer.each.model_dump(exclude_unset=True)
    aims: dict[str, Any] = {}
    stand_ins = {"env.targets": targets, "run.events": list(events)}
    if layer.module_per == "target":
        if not targets:
            raise UserError(f"{where}.module_per=target needs an environment with a `targets` attribute.")
        by_event = each.get("objective", {}).get("kind") == "event"
        aims = {name: {"value": name} if by_event else {"kind": "reach", "state": x} for name, x in targets.items()}
    if layer.module_per == "reward":
        names = spaces.reward_names or [f"reward{index}" for index in range(max(spaces.rewards, 1))]
        aims = {name: {"kind": "reward", "component": index} for index, name in enumerate(names)}
    if layer.module_per == "event":
        if not events or len(set(events)) < len(events):
            raise UserError(
                "Name each event once, as in events=[coffee,mail]. An event is a key of `info` that is true."
            )
        for name in (name for name, module in layer.modules.items() if module and module.kind != "dqn"):
            if name in events:
                raise UserError(f"events: {name} is the name of another module of {where}. Call the event otherwise.")
        aims = {name: {"kind": "skill", "key": name, "others": [x for x in events if x != name]} for name in events}
    found: dict[str, Any] = dict.fromkeys(aims, each)
    if layer.load is not None:
        folders = [file.parent for file in Path(layer.load).expanduser().glob(f"*/{DESCRIPTION}")]
        if not folders:
            raise UserError(f"{where}.load: {layer.load} holds no saved modules. Try RUN/modules/<layer>.")
        for folder in folders:
            found[unquote(folder.name)] = found.get(unquote(folder.name), each) | {"load": str(folder)}
    found |= blend_modules(layer.blends, found, each, spaces)
    for name, module in layer.modules.items():
        found[name] = module and schema.merged(found.get(name, each), module.model_dump(exclude_unset=True))
    for name, module in found.items():
        if module is not None and name in aims and module.get("load") is None:
            own = module.get("objective", {})
            is_another = "kind" in own and own["kind"] != (aims[name] | each.get("objective", {})).get("kind")
            found[name] = module = module | {"objective": own if is_another else aims[name] | own}
        if module is not None and (args := module.get("args")):
            found[name] = module | {"args": {k: stand_ins.get(str(x), x) for k, x in args.items()}}
    return found


def _filled(module: settings.Module, config: settings.Config, spaces: Spaces) -> settings.Module:
    readable = [name for name in spaces.parts if name != MASK]
    defaults = {
        "gamma": config.gamma,
        "inputs": readable,
        "frozen": module.load is not None,
        "priority": 0.0,
    }
    if module.inputs and any("*" in name for name in module.inputs):
        matches = (fnmatch.filter(readable, name) if "*" in name else [name] for name in module.inputs)
        module = module.model_copy(update={"inputs": [name for names in matches for name in names]})
    own = module.network
    if module.encoder and "hidden" not in own and config.network.hidden == settings.Network().hidden:
        own = own | {"hidden": []}  # the encoder is the hidden layers
    network = schema.changed(config.network, own, "network").model_dump(mode="json")
    unset = {key: value for key, value in defaults.items() if getattr(module, key) is None}
    return module.model_copy(update=unset | {"network": network})


def _saved_outputs(modules: dict[str, settings.Module], trust: bool) -> list[str]:
    """A loaded upper module keeps its outputs, whatever has been added to the layer below since."""
    loaded = (Path(module.load).expanduser() for module in modules.values() if module.load)
    return next((list(read_description(folder, trust).spaces.outputs) for folder in loaded), [])
