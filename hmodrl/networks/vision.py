"""Convolutions over the image parts of an observation, for a stack of modules at once."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmodrl.arrays import Array, namespace, strided
from hmodrl.errors import UserError
from hmodrl.networks.arithmetic import Arithmetic
from hmodrl.spaces import Part

Convolutions = tuple[tuple[int, int, int], ...]  # (channels, kernel, stride) of each layer

FOR_GRIDS: Convolutions = ((16, 3, 1),)  # Young and Tian (2019)
FOR_SCREENS: Convolutions = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. (2015)
FEW_PATCHES = 2**14  # numbers in all the patches of one image


def plane(part: Part) -> int:
    """The axis of the image's height. The width follows it, and every other axis counts as channels."""
    shape = part.shape
    return max(range(len(shape) - 1), key=lambda axis: (shape[axis] == shape[axis + 1] > 4, min(shape[axis:][:2])))


def convolutions(part: Part, wanted: Convolutions | None) -> Convolutions:
    if part.kind == "classes" or (part.kind != "image" and len(part.shape) < 3):
        return ()
    if wanted is not None:
        return wanted
    side = min(part.shape[plane(part) :][:2])
    return FOR_SCREENS if side >= 36 else FOR_GRIDS if side >= 5 else ()


def shapes(name: str, part: Part, frames: int, layers: Convolutions) -> tuple[list, int]:
    """The (name, shape, fan-in) of each weight, and the number of features that come out."""
    sides = part.shape[plane(part) :][:2]
    channels = frames * part.size // math.prod(sides)
    found: list[tuple[str, tuple[int, ...], int]] = []
    for layer, (out, kernel, stride) in enumerate(layers):
        fan_in = channels * kernel**2
        found.append((f"kernel{layer}.{name}", (out, channels, kernel, kernel), fan_in))
        found.append((f"offset{layer}.{name}", (out,), fan_in))
        channels, sides = out, tuple((side - kernel) // stride + 1 for side in sides)
        if min(sides) < 1:
            raise UserError(f"network.conv shrinks {name}, which is {part}, to nothing at layer {layer + 1}.")
    return found, channels * math.prod(sides)


def is_small(part: Part, frames: int, layers: Convolutions) -> bool:
    """One small convolution is fastest as a matrix product of patches, which NumPy can also compute."""
    return len(layers) == 1 and frames * part.size * (layers[0][1] / layers[0][2]) ** 2 <= FEW_PATCHES


@dataclass(frozen=True)
class Patches:
    """A small convolution, with a `kernel` of that side."""

    name: str
    part: Part
    frames: int
    kernel: int
    stride: int

    def features(self, weights: dict[str, Array], x: Array, arithmetic: Arithmetic) -> Array:
        """Scaled frames `[…, envs, numbers]` → `[modules, envs, features]`, before their ReLU."""
        kernel, offset = weights[f"kernel0.{self.name}"], weights[f"offset0.{self.name}"]
        modules, filters = offset.shape
        patches = x.take(self._index, -1) if isinstance(x, np.ndarray) else self._cut(x.flatten(0, -2))
        places, size = patches.shape[-2:]
        kernel = kernel.reshape(modules, filters, -1, self.kernel**2).swapaxes(1, 3).reshape(modules, size, filters)
        kernel = kernel / self.part.full_scale if self.part.kind == "image" else kernel
        found = arithmetic.dense(patches.reshape(*x.shape[:-2], -1, size), kernel, offset[:, None])
        return found.reshape(modules, -1, places * filters)

    @cached_property
    def _index(self) -> np.ndarray:
        """With it, NumPy cuts the patches in one call."""
        return self._cut(np.arange(self.frames * self.part.size)[None])[0]

    def _cut(self, x: Array) -> Array:
        """`[n, numbers]` → `[n, places, kernel × kernel × channels]`"""
        part, kernel, stride = self.part, self.kernel, self.stride
        axis, (height, width) = plane(part) + 2, part.shape[plane(part) :][:2]
        n, channels = x.shape[0], x.shape[1] // (height * width)
        x = namespace(x).moveaxis(x.reshape(n, -1, *part.shape), (axis, axis + 1), (1, 2))
        places, row = ((height - kernel) // stride + 1, (width - kernel) // stride + 1), width * channels
        x = strided(x, (n, *places, kernel, kernel * channels), (height * row, stride * row, stride * channels, row, 1))
        return x.reshape(n, -1, kernel**2 * channels)


def features(weights: dict[str, Array], name: str, part: Part, frames: Array, layers: Convolutions) -> Array:
    """Tensors only: frames `[envs, frames, *shape]` → `[modules, envs, features]`.

    The modules share one input, less the first one's mean. What differs for the others goes into their first layer.
    """
    conv2d, modules = namespace(frames).nn.functional.conv2d, len(weights[f"kernel0.{name}"])
    normalized = f"mean.{name}" in weights
    if normalized:
        means, gains = (weights[f"{key}.{name}"].reshape(modules, *frames.shape[1:]) for key in ("mean", "gain"))
        frames = frames - means[0]
    x = _planes(part, frames)
    for layer, (_, _, stride) in enumerate(layers):
        kernel, offset = weights[f"kernel{layer}.{name}"], weights[f"offset{layer}.{name}"]
        if not layer:
            kernel = kernel * (_planes(part, gains)[:, None, :, :1, :1] if normalized else 1) / part.full_scale
        x = conv2d(x, kernel := kernel.flatten(0, 1), offset.flatten(), stride, groups=modules if layer else 1)
        if not layer and normalized and modules > 1:
            x = x - conv2d(_planes(part, means - means[0]).flatten(0, 1)[None], kernel, None, stride, groups=modules)
        x = x.relu()
    return x.unflatten(1, (modules, -1)).permute(1, 0, 3, 4, 2).flatten(2)


def _planes(part: Part, frames: Array) -> Array:
    """`[n, frames, *shape]` → `[n, channels, height, width]`, stored with the channels last, as is fastest."""
    axis = plane(part) + 2
    return frames.movedim((axis, axis + 1), (1, 2)).flatten(3).float().contiguous().permute(0, 3, 1, 2)


def channels(part: Part, frames: np.ndarray) -> np.ndarray:
    """`[frames, *shape]` → `[channels, height × width]`"""
    axis = plane(part) + 1
    return np.moveaxis(frames, (axis, axis + 1), (-2, -1)).reshape(-1, math.prod(frames.shape[axis:][:2]))
