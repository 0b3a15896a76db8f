"""Value maps: what each module of the lowest layer expects from each place."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from hmodrl.envs.grid import Grid
from hmodrl.hierarchy.hierarchy import Hierarchy
from hmodrl.hierarchy.record import Recording
from hmodrl.monitor.canvas import write
from hmodrl.monitor.palette import MUTED, PAPER, module_colours, tint
from hmodrl.monitor.timeline import MAX_MODULES
from hmodrl.vector.task import Task

SIDE = 168  # pixels
SAMPLES = 42  # along each axis of a continuous plane
MAX_PLACES = 20_000
WALL = (52, 60, 76)


@dataclass(frozen=True)
class ValueMap:
    name: str
    colour: str
    values: np.ndarray  # [rows, columns]: the best action's value, and NaN for a wall

    @property
    def span(self) -> str:
        return f"{np.nanmin(self.values):.3g} to {np.nanmax(self.values):.3g}"

    def picture(self) -> Image.Image:
        """The higher the value, the stronger the colour. Shades go by rank, so that an outlier hides nothing."""
        floor = ~np.isnan(self.values)
        levels, ranks = np.unique(self.values[floor], return_inverse=True)
        strength = 0.04 + 0.96 * (ranks[:, None] / max(len(levels) - 1, 1)) ** 1.5
        pixels = np.full((*floor.shape, 3), WALL, np.uint8)
        pixels[floor] = 255 + (np.array(tint(self.colour, 1)) - 255) * strength
        scale = max(SIDE // max(floor.shape), 1)
        return Image.fromarray(pixels.repeat(scale, 0).repeat(scale, 1))


def value_maps(hierarchy: Hierarchy, task: Task, recording: Recording) -> list[ValueMap]:
    """The rest of the observation is held as it was at the first step. Empty if no part of it is a place."""
    found = _plane(task, recording)
    if found is None or recording.obs.keys() != task.spaces.parts.keys():
        return []
    (part, places, floor), layer = found, hierarchy.layers[-1]
    obs = {name: seen[:1].repeat(len(places), 0) for name, seen in recording.obs.items()}
    values, _ = layer.values(obs | {part: places.astype(obs[part].dtype)}, None, np.ones(len(places), bool))
    colours, maps = module_colours(recording.names)[layer.name], []
    for index in recording.busiest(layer.name, MAX_MODULES):
        if part in layer.members[index].spaces.parts:
            plane = np.full(floor.shape, np.nan)
            plane[floor] = values[:, index].max(1)
            maps.append(ValueMap(layer.names[index], colours[index], plane))
    return maps


def _plane(task: Task, recording: Recording) -> tuple[str, np.ndarray, np.ndarray] | None:
    """A part that is a place, its value at each place in row-major order, and the floor `[rows, columns]`."""
    floor = floor_of(task)
    for name in sorted(recording.obs, key=lambda name: name != "cell"):
        part, seen = task.spaces.parts[name], recording.obs[name]
        if floor is not None and not part.shape and part.classes == floor.sum() <= MAX_PLACES:
            return name, part.start + np.arange(part.classes), floor
        if part.shape == (2,) and part.kind in ("classes", "numbers"):
            low, high = seen.min(0), seen.max(0)
            if part.classes:
                low, high = np.full(2, part.start), np.full(2, part.start + part.classes - 1)
            axes = np.linspace(low, high, min(part.classes or SAMPLES, SAMPLES)).T
            places = np.stack(np.meshgrid(*axes, indexing="ij"), 2)
            return name, places.reshape(-1, 2), np.ones(places.shape[:2], bool)
    return None


def floor_of(task: Task) -> np.ndarray | None:
    """From one of our maps, or from a Gymnasium grid world such as FrozenLake or CliffWalking."""
    with task.open() as wrapped:
        env = wrapped.unwrapped
        if isinstance(grid := getattr(env, "grid", None), Grid):
            return np.array([[char != "#" for char in row] for row in grid.rows])
        shape = getattr(getattr(env, "desc", env), "shape", None)
    return np.ones(shape, bool) if isinstance(shape, tuple) and len(shape) == 2 else None


def draw_maps(maps: list[ValueMap]) -> Image.Image:
    """All the maps on one sheet."""
    tiles, columns = [found.picture() for found in maps], math.ceil(len(maps) ** 0.5)
    width, height = max(tiles[0].width, SIDE) + 16, tiles[0].height + 52
    sheet = Image.new("RGB", (columns * width + 16, math.ceil(len(maps) / columns) * height + 8), PAPER)
    for index, (found, tile) in enumerate(zip(maps, tiles, strict=True)):
        x, y = 16 + index % columns * width, index // columns * height
        write(sheet, x, y + 18, found.name, found.colour, 14, bold=True, room=SIDE)
        sheet.paste(tile, (x, y + 30))
        write(sheet, x, y + 41 + tile.height, found.span, MUTED, 12, room=SIDE)
    return sheet
