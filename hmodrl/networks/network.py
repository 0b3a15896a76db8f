"""The Q-network as a pure function of its weights. Every weight has a leading `[modules]` axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from hmodrl import settings
from hmodrl.arrays import Array, Observation, State, choose, constant, count_to, floats, namespace, relu, seldom, summed
from hmodrl.networks import vision
from hmodrl.networks.arithmetic import GENERAL, Arithmetic
from hmodrl.spaces import FEW_CLASSES, Part

if TYPE_CHECKING:
    from hmodrl.networks.encoder import Encoder

Weights = dict[str, Array]
Shape = tuple[int, ...]

WIDE = 2**16  # numbers in a matrix
NARROWEST_NORMED = 8  # layer normalisation takes two numbers of a layer, which a narrower one cannot spare
UNMEASURED = 2.0**-30  # the unit of a module that has seen no reward: its values are all but 0


@dataclass(frozen=True, slots=True)
class Input:
    """How the first layer reads one part of the observation."""

    name: str
    part: Part
    numbers: int  # in all its frames
    classes: int
    convolutions: vision.Convolutions
    patches: vision.Patches | None  # if it has one small convolution
    is_normalized: bool
    waves: int
    full_scale: int


@dataclass(frozen=True)
class Network:
    """Modules with equal networks can be stacked."""

    settings: settings.Network
    inputs: tuple[tuple[str, Part], ...]
    actions: int
    branches: tuple[int, ...] = ()  # the sizes of the actions' branches, if they have several
    encoder: "Encoder | None" = None  # it reads the inputs in the place of our own first layer

    def __call__(
        self, weights: Weights, obs: Observation, state: State, first: Array, learning: bool = False,
        arithmetic: Arithmetic = GENERAL,
    ) -> tuple[Array, State]:  # fmt: skip
        """Values `[modules, envs, actions]` in the network's own units, and the next state."""
        frames, memory = (obs, {}) if self.frames == 1 else self._remember(obs, state, first)
        x = weights["bias0"]
        if self.encoder:
            x = x + self.encoder(weights, obs, learning) @ weights["input.features"]
        for read in self._inputs:
            x = self._embed(weights, read, frames[read.name], x, arithmetic)
        for weight, bias, is_normed, recurs in self._layers:
            if is_normed:
                x = arithmetic.layer_norm(x)
            if recurs:
                x = self._recur(weights, relu(x), state, first)
                memory["hidden"] = x.swapaxes(0, 1)
            x = arithmetic.dense(x, weights[weight], weights[bias], not recurs)
        if self.settings.dueling:
            x = self._duel(x)
        for name, part in self._shortcuts:
            x = x + self.settings.shortcut * _look_up(weights[f"shortcut.{name}"], part, frames[name], self.frames)
        return x, memory

    def _duel(self, x: Array) -> Array:
        """Q = V + A − mean A (Wang et al., 2016), with the mean over each branch. V is the first of `x`."""
        if self.branches or (isinstance(x, np.ndarray) and self.actions <= FEW_CLASSES):
            return x @ constant(self._dueling, x)
        advantage = x[..., 1:]
        return advantage + (x[..., :1] - summed(advantage, -1) * (1 / self.actions))

    @cached_property
    def _dueling(self) -> np.ndarray:
        sizes = np.array(self.branches or [self.actions])
        branch = np.repeat(np.arange(len(sizes)), sizes)
        centring = np.eye(self.actions) - (branch[:, None] == branch) / sizes[branch]
        return np.vstack([np.ones(self.actions), centring]).astype(np.float32)

    def _remember(self, obs: Observation, state: State, first: Array) -> tuple[Observation, State]:
        """The frames to read, `[envs, frames, …]`, and the memory. An episode's first frame fills the memory.

        With `remember_when`, only the frames at which that part is true are remembered.
        """
        xp, when = namespace(first), self.settings.remember_when
        frames, memory = {}, {}
        for name, _ in self.inputs:
            if state is not None and f"frames.{name}" in state:  # a replay buffer has gathered them all
                frames[name] = state[f"frames.{name}"]
                continue
            frame = obs[name][:, None]
            key = f"past.{name}"
            past = xp.concatenate([frame] * (self.frames - 1), 1) if state is None else state[key]
            past = seldom(first, frame, past)
            if when:
                memory[key] = seldom(obs[when].reshape(-1) != 0, xp.concatenate([past[:, 1:], frame], 1), past)
                frames[name] = xp.concatenate([memory[key], frame], 1)
            else:
                frames[name] = xp.concatenate([past, frame], 1)
                memory[key] = frames[name][:, 1:]
        return frames, memory

    def _embed(self, weights: Weights, read: Input, frames: Array, rest: Array, arithmetic: Arithmetic) -> Array:
        """One part's share of the first layer, added to the `rest` of it, `[modules, envs, width]`."""
        name, part, weight = read.name, read.part, weights[f"input.{read.name}"]
        if read.convolutions and not read.patches:
            features = vision.features(
                weights, name, part, frames.reshape(-1, self.frames, *part.shape), read.convolutions
            )
            return arithmetic.dense(features, weight, rest)
        if read.classes > FEW_CLASSES:
            return rest + _look_up(weight, part, frames, self.frames)
        x = frames.reshape(-1, read.numbers)
        if read.classes:
            x = (x[..., None] == count_to(read.classes, x) + part.start).reshape(-1, weight.shape[1])
        if read.is_normalized:
            x = arithmetic.standardized(x, weights[f"mean.{name}"], weights[f"gain.{name}"])
        x = floats(x)
        if read.patches:
            return arithmetic.dense(read.patches.features(weights, x, arithmetic), weight, rest, True)
        if read.waves:  # Fourier features: the shortest period is 4, and each next is √2 longer
            xp = namespace(x)
            phases = x[..., None] * (math.pi / 2 * 2 ** (-0.5 * floats(count_to(read.waves, x))))
            x = xp.concatenate([xp.sin(phases), xp.cos(phases)], 2).reshape(-1, weight.shape[1])
        return arithmetic.dense(x if read.full_scale == 1 else x / read.full_scale, weight, rest)

    def _recur(self, weights: Weights, x: Array, state: State, first: Array) -> Array:
        """One step of a GRU (Cho et al., 2014), `[modules, envs, recurrent]`."""
        xp, n = namespace(x), self.settings.recurrent
        given = x @ weights["gru.input"] + weights["gru.bias"]
        h = xp.zeros_like(given[..., :n]) if state is None else choose(first, 0.0, state["hidden"]).swapaxes(0, 1)
        held = h @ weights["gru.hidden"]
        gates = 0.5 + 0.5 * xp.tanh(0.5 * (given[..., n:] + held[..., n:]))  # the logistic function
        candidate = xp.tanh(given[..., :n] + gates[..., :n] * held[..., :n])
        return candidate + gates[..., n:] * (h - candidate)

    @cached_property
    def frames(self) -> int:
        return self.settings.history + bool(self.settings.remember_when)

    @cached_property
    def widths(self) -> Shape:
        return (*self.settings.hidden, self.actions + self.settings.dueling)

    @cached_property
    def _inputs(self) -> list[Input]:
        """An encoder reads the parts itself."""
        return [] if self.encoder else [self._input(name, part) for name, part in self.inputs]

    def _input(self, name: str, part: Part) -> Input:
        layers = self.convolutions(part)
        is_small = vision.is_small(part, self.frames, layers)
        return Input(
            name, part, numbers=self.frames * part.size, classes=part.classes, convolutions=layers,
            patches=vision.Patches(name, part, self.frames, *layers[0][1:]) if is_small else None,
            is_normalized=self.normalizes(part), waves=self._waves(part), full_scale=part.full_scale,
        )  # fmt: skip

    @cached_property
    def _layers(self) -> list[tuple[str, str, bool, bool]]:
        """The weight and bias of each layer after the first, and whether layer normalisation and the GRU precede it."""
        hidden, recurs = self.settings.hidden, bool(self.settings.recurrent)
        is_normed = self.settings.layer_norm in (True, *(read.part.kind for read in self._inputs))
        return [
            (f"weight{i}", f"bias{i}", is_normed and width >= NARROWEST_NORMED, recurs and i == len(hidden))
            for i, width in enumerate(hidden, 1)
        ]

    @cached_property
    def _shortcuts(self) -> list[tuple[str, Part]]:
        """The parts with a table of their own straight to the values. It corrects one state at a time."""
        return [(name, part) for name, part in self.inputs if self.settings.shortcut and part.classes]

    def normalizes(self, part: Part) -> bool:
        """Without its mean, an image shows what moves. A background that never changes would drown that."""
        return (
            self.settings.normalize and not self.encoder and part.kind in ("numbers", "image") and not self._waves(part)
        )

    def scale_groups(self, part: Part) -> np.ndarray:
        """The inputs that share a scale, `[groups, inputs in each]`: a channel's, under a convolution."""
        inputs = np.arange(self.frames * part.size)
        return vision.channels(part, inputs.reshape(-1, *part.shape)) if self.convolutions(part) else inputs[:, None]

    def rescale_input(self, weights: Weights, module: int, name: str, factors: np.ndarray, shift: np.ndarray) -> None:
        """Make up for inputs that are now `factors` times smaller, by group, and then lower by `shift`."""
        if f"kernel0.{name}" in weights:  # it has no bias for each place, which a new mean would need
            weights[f"kernel0.{name}"][module] *= factors[:, None, None]
        else:
            weights[f"input.{name}"][module] *= factors[:, None]
            weights["bias0"][module] += shift @ weights[f"input.{name}"][module]

    @cached_property
    def output_parameters(self) -> list[str]:
        """Those to which the values are proportional."""
        last = len(self.widths) - 1
        layer = [f"weight{last}"] if last else [name for name in self.parameters if name.startswith("input.")]
        return [*layer, f"bias{last}", *(f"shortcut.{name}" for name, _ in self._shortcuts)]

    @cached_property
    def wide_parameters(self) -> tuple[str, ...]:
        """The hidden layers' matrices that are large enough to gain by bfloat16. The output layer never is."""
        names = [f"weight{layer}" for layer in range(1, len(self.widths) - 1)]
        names += [f"input.{read.name}" for read in self._inputs if read.convolutions and self.settings.hidden]
        return tuple(name for name in names if math.prod(self.parameters[name][0]) >= WIDE)

    def _waves(self, part: Part) -> int:
        return self.settings.fourier if part.kind == "numbers" and len(part.shape) < 2 else 0

    def convolutions(self, part: Part) -> vision.Convolutions:
        return vision.convolutions(part, self.settings.conv) if len(part.shape) > 1 and not self.encoder else ()

    @cached_property
    def needs_torch(self) -> bool:
        """For convolutions that are not small."""
        return any(read.convolutions and not read.patches for read in self._inputs)

    @cached_property
    def parameters(self) -> dict[str, tuple[Shape, float]]:
        """The shape and fan-in of each of one module's learned weights. An infinite fan-in starts at 0."""
        return {name: (shape, fan_in) for name, shape, fan_in in self._parameters()}

    def _parameters(self) -> Iterator[tuple[str, Shape, float]]:
        rows, active = {}, 0
        for name, part in self.inputs:
            size = self.frames * part.size * max(2 * self._waves(part), 1)
            if convolutions := self.convolutions(part):
                kernels, size = vision.shapes(name, part, self.frames, convolutions)
                yield from kernels
            rows[name] = size * max(part.classes, 1)
            active += size
        if self.encoder:
            yield from ((name, (x.numel(),), math.inf) for name, x in self.encoder.tensors.items())
            active = self.encoder.features
        for name, count in {"features": active}.items() if self.encoder else rows.items():
            yield f"input.{name}", (count, self.widths[0]), active
        for name, _ in self._shortcuts:
            yield f"shortcut.{name}", (rows[name], self.actions), math.inf
        yield "bias0", (1, self.widths[0]), active
        fan_ins, n = list(self.widths[:-1]), self.settings.recurrent
        if n:
            yield "gru.input", (fan_ins[-1], 3 * n), n
            yield "gru.hidden", (n, 3 * n), n
            yield "gru.bias", (1, 3 * n), n
            fan_ins[-1] = n
        for layer, fan_in in enumerate(fan_ins, 1):
            yield f"weight{layer}", (fan_in, self.widths[layer]), fan_in
            yield f"bias{layer}", (1, self.widths[layer]), fan_in

    @cached_property
    def buffers(self) -> dict[str, tuple[Shape, float]]:
        """The shape and first value of what is measured, not learned. Values are in multiples of `unit`."""
        buffers: dict[str, tuple[Shape, float]] = {"unit": ((1, 1), UNMEASURED)}
        for name, part in self.inputs:
            if self.normalizes(part):
                buffers[f"mean.{name}"] = (1, self.frames * part.size), 0.0
                buffers[f"gain.{name}"] = (1, self.frames * part.size), 1.0
        return buffers

    @cached_property
    def buffer_dtype(self) -> type:
        return np.float64 if any(part.wide for _, part in self.inputs) else np.float32

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape, _ in self.parameters.values())

    def views(self, parameters: Array, buffers: Array) -> Weights:
        """Named views of a stack's two flat vectors."""
        modules, views = parameters.shape[0] // self.size, {}
        for flat, layout in ((parameters, self.parameters), (buffers, self.buffers)):
            end = 0
            for name, (shape, _) in layout.items():
                start, end = end, end + modules * math.prod(shape)
                views[name] = flat[start:end].reshape(modules, *shape)
        return views


def _look_up(weight: Array, part: Part, classes: Array, frames: int) -> Array:
    """The product of one-hot `classes` and `weight`, without the zeros."""
    x = classes.reshape(-1, frames * part.size)
    starts = _starts(x.shape[1], part.classes, part.start)
    if not isinstance(x, np.ndarray):
        return weight[:, x + constant(starts, x)].sum(2)
    if len(starts) == 1 and not part.start:
        return weight.take(x[:, 0], 1)
    return np.add.reduce(weight.take(x + starts, 1), 2)


@cache
def _starts(values: int, classes: int, start: int) -> np.ndarray:
    return np.arange(values) * classes - start
