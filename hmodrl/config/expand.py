"""Writes a config's layers out in full: in order, with every module named and every default filled in."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hmodrl import settings
from hmodrl.errors import UserError, choices
from hmodrl.io.modules import DESCRIPTION, IDENTITY, read_description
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


def expand(config: settings.Config, spaces: Spaces, targets: Targets, trust: bool) -> settings.Config:
    layers: dict[str, settings.Layer] = {}
    offered: list[str] | None = None  # the lowest layer's outputs are the environment's actions
    for name in reversed(top_down(config.layers)):
        layer, where = config.layers[name], f"layers.{name}"
        named = named_modules(layer, spaces, targets, where)
        modules = {
            key: _filled(settings.parse(settings.Module, data, f"{where}.modules.{key}"), config, spaces, trust)
            for key, data in sorted(named.items())
            if data is not None
        }
        if not modules:
            raise UserError(f"{where} has no modules.")
        if len({key.casefold() for key in modules}) < len(modules):
            raise UserError(f"{where} has modules whose names differ only in case, which some disks confuse.")
        if offered is None and (layer.outputs or layer.decide != settings.Decide()):
            raise UserError(f"{where} is the lowest layer and acts at every step: it takes no outputs or decide.")
        outputs = None if offered is None else layer.outputs or _saved_outputs(modules, trust) or offered
        filled = {"modules": modules, "module_per": None, "each": settings.Module(), "load": None, "outputs": outputs}
        layers = {name: layer.model_copy(update=filled)} | layers
        offered = [key for key, module in modules.items() if module.threshold is None] or list(modules)
    return config.model_copy(update={"layers": layers})


def named_modules(layer: settings.Layer, spaces: Spaces, targets: Targets, where: str) -> dict[str, Any]:
    """Each module's keys: those of `each`, then what `module_per` and `load` give it, then its own."""
    each = layer.each.model_dump(exclude_unset=True)
    objective = each.get("objective", {})
    found: dict[str, Any] = {}
    if layer.module_per == "target":
        if not targets:
            raise UserError(f"{where}.module_per=target needs an environment with a `targets` attribute.")
        for name, state in targets.items():
            aim = {"value": name} if objective.get("kind") == "event" else {"kind": "reach", "state": state}
            found[name] = each | {"objective": aim | objective}
    if layer.module_per == "reward":
        for index in range(max(spaces.rewards, 1)):
            found[f"reward{index}"] = each | {"objective": {"kind": "reward", "component": index} | objective}
    if layer.load is not None:
        folders = [file.parent for file in Path(layer.load).expanduser().glob(f"*/{DESCRIPTION}")]
        if not folders:
            raise UserError(f"{where}.load: {layer.load} holds no saved modules. Try RUN/modules/<layer>.")
        for folder in folders:
            found[unquote(folder.name)] = found.get(unquote(folder.name), each) | {"load": str(folder)}
    for name, module in layer.modules.items():
        found[name] = module and settings.merged(found.get(name, each), module.model_dump(exclude_unset=True))
    for module in filter(None, found.values()):
        if args := module.get("args"):
            module["args"] = {key: targets if value == "env.targets" else value for key, value in args.items()}
    return found


def _filled(module: settings.Module, config: settings.Config, spaces: Spaces, trust: bool) -> settings.Module:
    if module.load is not None:
        saved = read_description(Path(module.load).expanduser(), trust)
        module = module.model_copy(
            update={key: getattr(saved, key) for key in IDENTITY if key != "priority" or module.priority is None}
        )
    defaults = {
        "gamma": config.gamma,
        "inputs": [name for name in spaces.parts if name != MASK],
        "frozen": module.load is not None,
        "priority": 0.0,
    }
    network = settings.changed(config.network, module.network, "network").model_dump(mode="json")
    unset = {key: value for key, value in defaults.items() if getattr(module, key) is None}
    return module.model_copy(update=unset | {"network": network})


def _saved_outputs(modules: dict[str, settings.Module], trust: bool) -> list[str]:
    """A loaded upper module keeps its outputs, whatever has been added to the layer below since."""
    loaded = (Path(module.load).expanduser() for module in modules.values() if module.load)
    return next((list(read_description(folder, trust).spaces.outputs) for folder in loaded), [])
