"""Finds what in saved data would run somebody's code or reach outside its folder."""

from collections.abc import Iterator
from typing import Any

from hmodrl.errors import UserError

LIBRARY_WRAPPERS = {
    "gymnasium.wrappers": "AddRenderObservation ClipReward DiscretizeAction DiscretizeObservation DtypeObservation "
    "FilterObservation FlattenObservation FrameStackObservation GrayscaleObservation MaxAndSkipObservation "
    "NormalizeObservation NormalizeReward RescaleObservation ReshapeObservation ResizeObservation StickyAction "
    "TimeAwareObservation TimeLimit AtariPreprocessing DelayObservation",
    "minigrid.wrappers": "ActionBonus DirectionObsWrapper FlatObsWrapper FullyObsWrapper ImgObsWrapper NoDeath "
    "OneHotPartialObsWrapper PositionBonus RGBImgObsWrapper RGBImgPartialObsWrapper StochasticActionWrapper "
    "SymbolicObsWrapper ViewSizeWrapper",
    "mo_gymnasium.wrappers": "LinearReward MOClipReward MOMaxAndSkipObservation MONormalizeReward",
    "hmodrl.envs.minigrid": "PartialView",
}
SAFE = {f"{module}:{name}" for module, names in LIBRARY_WRAPPERS.items() for name in names.split()}
CODE_KEYS = ("kind", "id", "objective", "gate", "connection")
FILE_ARGUMENTS = ("map", "config", "load", "xml_file")  # `config` is minecart's


def require_trust(data: Any, source: object, trust: bool) -> None:
    if not trust and (found := sorted(set(_foreign(data)))):
        raise UserError(
            f"{source} names code or files that are not part of hmodrl: {', '.join(found)}. "
            "If you trust where it came from, pass --trust, or trust=True in Python."
        )


def _foreign(data: Any, key: str = "") -> Iterator[str]:
    if isinstance(data, dict):
        for inner, value in data.items():
            yield from _foreign(value, inner)
    elif isinstance(data, list | tuple):
        for value in data:
            yield from _foreign(value, "" if key == "map" else key)
    elif isinstance(data, str):
        imports = key in ("factory", "wrappers") or (key in CODE_KEYS and ":" in data)
        if (imports and data not in SAFE) or key in FILE_ARGUMENTS:
            yield data
