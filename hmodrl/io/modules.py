"""A module's folder: module.json says what it is, and weights.safetensors holds what it learned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hmodrl import schema, settings
from hmodrl.errors import UserError
from hmodrl.hierarchy.layer import Member
from hmodrl.io import migrate
from hmodrl.io.objects import decoded, encoded
from hmodrl.io.trust import require_trust
from hmodrl.spaces import Spaces
from hmodrl.storage import FORMAT, fill, inside, read_arrays, read_json, write_arrays, write_json

DESCRIPTION, WEIGHTS = "module.json", "weights.safetensors"
IDENTITY = {"kind", "args", "objective", "gamma", "ends_with_episode", "inputs", "network", "encoder", "priority"}


class Description(settings.Module):
    spaces: Spaces
    spread: Annotated[float, Field(ge=0)]
    gap: Annotated[float, Field(ge=0, lt=1)] = 0.0
    loop_value: float | None = None


def save_module(member: Member, folder: Path) -> None:
    save_weights(member.weights, folder)
    facts = {name: getattr(member, name) for name in ("spread", "gap", "loop_value")}
    facts["spaces"] = member.spaces.model_dump(mode="json")
    identity = member.settings.model_dump(include=IDENTITY)
    write_json(folder / DESCRIPTION, encoded(identity, folder) | facts)


def read_description(folder: Path, trust: bool) -> Description:
    if not (folder / DESCRIPTION).is_file():
        raise UserError(f"{folder} is not a saved module: it has no {DESCRIPTION}. Try RUN/modules/<layer>/<name>.")
    data = decoded(read_json(inside(folder, DESCRIPTION)), folder, trust)
    require_trust(data, folder, trust)
    saved = schema.parse(Description, data, str(folder / DESCRIPTION))
    # A key that is newer than the module has its plain default there, whatever the experiment says of new modules.
    return saved.model_copy(update={"network": settings.Network().model_dump(mode="json") | saved.network})


def save_weights(weights: Mapping[str, np.ndarray], folder: Path) -> None:
    write_arrays(folder / WEIGHTS, dict(weights), {"format": str(FORMAT)})


def load_weights(weights: Any, folder: Path) -> None:
    saved, metadata = read_arrays(inside(folder, WEIGHTS))
    fill(weights, saved if "format" in metadata else migrate.weights(saved, weights), folder / WEIGHTS)


def read_like(weights: Mapping[str, np.ndarray], folder: Path) -> dict[str, np.ndarray]:
    """Saved weights that differ from `weights` only in the length of their first axis."""
    saved, _ = read_arrays(inside(folder, WEIGHTS))
    lengths = {name: array.shape[:1] for name, array in saved.items()}
    found = {name: np.zeros(lengths.get(name, ()) + x.shape[1:], x.dtype) for name, x in weights.items()}
    fill(found, saved, folder / WEIGHTS)
    return found
