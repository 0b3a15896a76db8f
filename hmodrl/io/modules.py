"""A module's folder: module.json says what it is, and weights.safetensors holds what it learned."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from hmodrl import settings
from hmodrl.errors import UserError
from hmodrl.hierarchy.layer import Member
from hmodrl.io.trust import require_trust
from hmodrl.spaces import Spaces
from hmodrl.storage import fill, inside, read_arrays, read_json, write_arrays, write_json

DESCRIPTION, WEIGHTS = "module.json", "weights.safetensors"
IDENTITY = {"kind", "args", "objective", "gamma", "ends_with_episode", "inputs", "network", "priority"}


class Description(settings.Module):
    spaces: Spaces
    spread: Annotated[float, Field(ge=0)]
    gap: Annotated[float, Field(ge=0, lt=1)] = 0.0


def save_module(member: Member, folder: Path) -> None:
    write_arrays(folder / WEIGHTS, member.weights)
    facts = {"spaces": member.spaces.model_dump(mode="json"), "spread": member.spread, "gap": member.gap}
    write_json(folder / DESCRIPTION, member.settings.model_dump(mode="json", include=IDENTITY) | facts)


def read_description(folder: Path, trust: bool) -> Description:
    if not (folder / DESCRIPTION).is_file():
        raise UserError(f"{folder} is not a saved module: it has no {DESCRIPTION}. Try RUN/modules/<layer>/<name>.")
    data = read_json(inside(folder, DESCRIPTION))
    require_trust(data, folder, trust)
    return settings.parse(Description, data, str(folder / DESCRIPTION))


def load_weights(weights: dict, folder: Path) -> None:
    fill(weights, read_arrays(inside(folder, WEIGHTS))[0], folder / WEIGHTS)
