"""A config as dotted keys, to list it and to compare it with others."""

import json
from collections.abc import Iterator
from typing import Any

from hmodrl import settings

Flat = dict[str, str | float | bool]


def flat_settings(config: settings.Config) -> Flat:
    """Unset keys are left out, and so is what a module only takes over from the run: `gamma` and `network`."""
    measured: Any = {"env": {"statistics"}, "layers": {"__all__": {"checked"}}}
    flat = dict(leaves(config.model_dump(mode="json", exclude=measured, fallback=_text)))
    for layer_name, layer in config.layers.items():
        for name in layer.modules:
            for key in ("gamma", *(f"network.{option}" for option in settings.Network.model_fields)):
                own = f"layers.{layer_name}.modules.{name}.{key}"
                if flat.get(own) == flat.get(key):
                    flat.pop(own, None)
        unused = f"layers.{layer_name}.each."  # expanding has handed these to the modules
        flat = {key: value for key, value in flat.items() if not key.startswith(unused)}
    return flat


def _text(thing: Any) -> Any:
    return thing.tolist() if hasattr(thing, "tolist") else str(thing)


def leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, child in node.items():
            yield from leaves(child, f"{key}.{name}" if key else name)
    elif isinstance(node, list) and node:
        yield key, json.dumps(node, separators=(",", ":"), ensure_ascii=False)
    elif node not in (None, []):
        yield key, node
