"""The Q-network as a pure function of its weights. Every weight has a leading `[modules]` axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from hmodrl import settings
from hmodrl.arrays import Array, Observation, State, choose, count_to, floats, namespace, relu
from hmodrl.networks import vision
from hmodrl.spaces import FEW_CLASSES, Part

Weights = dict[str, Array]
Shape = tuple[int, ...]

UNMEASURED = 2.0**-30  # the unit of a module that has seen no reward: its values are all but 0


@dataclass(frozen=True)
class Network:
    """Modules with equal networks can be stacked."""

    settings: settings.Network
    inputs: tuple[tuple[str, Part], ...]
    actions: int

    def __call__(self, weights: Weights, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Values `[modules, envs, actions]` in the network's own units, and the next state."""
        frames, memory = self._remember(obs, state, first)
        x = weights["bias0"]
        for name, part in self.inputs:
            x = x + self._embed(weights, name, part, frames[name])
        for layer in range(1, len(self.widths)):
            x = relu(x)
            if self.settings.recurrent and layer == len(self.widths) - 1:
                x = self._recur(weights, x, state, first)
                memory["hidden"] = x.swapaxes(0, 1)
            x = x @ weights[f"weight{layer}"] + weights[f"bias{layer}"]
        if self.settings.dueling:  # Wang et al. (2016): Q = V + A − mean A
            advantage = x[..., 1:]
            x = advantage + (x[..., :1] - advantage.sum(-1, keepdims=True) * (1 / self.actions))
        for name, part in self._shortcuts:
            x = x + self.settings.shortcut * self._look_up(weights[f"shortcut.{name}"], part, frames[name])
        return x, memory

    def _remember(self, obs: Observation, state: State, first: Array) -> tuple[Observation, State]:
        """The frames to read, `[envs, frames, …]`, and the memory. An episode's first frame fills the memory.

        With `remember_when`, only the frames at which that part is true are remembered.
        """
        now = {name: obs[name][:, None] for name, _ in self.inputs}
        if self.frames == 1:
            return now, {}
        xp, when = namespace(first), self.settings.remember_when
        frames, memory = {}, {}
        for name, frame in now.items():
            key = f"past.{name}"
            past = xp.concatenate([frame] * (self.frames - 1), 1) if state is None else state[key]
            past = choose(first, frame, past)
            frames[name] = xp.concatenate([past, frame], 1)
            memory[key] = frames[name][:, 1:]
            if when:
                memory[key] = choose(obs[when].reshape(-1) != 0, memory[key], past)
                frames[name] = xp.concatenate([memory[key], frame], 1)
        return frames, memory

    def _embed(self, weights: Weights, name: str, part: Part, frames: Array) -> Array:
        """One part's share of the first layer, `[modules, envs, width]`."""
        weight = weights[f"input.{name}"]
        if convolutions := self._convolutions(part):
            return vision.features(weights, name, part, frames, convolutions) @ weight
        if part.classes > FEW_CLASSES:
            return self._look_up(weight, part, frames)
        x = frames.reshape(-1, self.frames * part.size)
        if part.classes:
            x = (x[..., None] == count_to(part.classes, x) + part.start).reshape(-1, weight.shape[1])
        x = floats(x)
        if waves := self._waves(part):  # Fourier features: the shortest period is 4, and each next is √2 longer
            xp = namespace(x)
            phases = x[..., None] * (math.pi / 2 * 2 ** (-0.5 * floats(count_to(waves, x))))
            x = xp.concatenate([xp.sin(phases), xp.cos(phases)], 2).reshape(-1, weight.shape[1])
        if self.centres(part):
            x = x - weights[f"mean.{name}"]
        if self.scales(part):
            x = x * weights[f"gain.{name}"]
        return (x / 255 if part.kind == "image" else x) @ weight

    def _look_up(self, weight: Array, part: Part, frames: Array) -> Array:
        """The product of one-hot classes and `weight`, without the zeros."""
        x = frames.reshape(-1, self.frames * part.size)
        return weight[:, x + (count_to(x.shape[1], x) * part.classes - part.start)].sum(2)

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
    def _shortcuts(self) -> list[tuple[str, Part]]:
        """The parts with a table of their own straight to the values. It corrects one state at a time."""
        return [(name, part) for name, part in self.inputs if self.settings.shortcut and part.classes]

    def centres(self, part: Part) -> bool:
        """Without its mean, an image shows what moves. A background that never changes would drown that."""
        return self.scales(part) or (self.settings.normalize and part.kind == "image")

    def scales(self, part: Part) -> bool:
        return self.settings.normalize and part.kind == "numbers" and len(part.shape) < 3 and not self._waves(part)

    def _waves(self, part: Part) -> int:
        return self.settings.fourier if part.kind == "numbers" and len(part.shape) < 2 else 0

    def _convolutions(self, part: Part) -> vision.Convolutions:
        return vision.convolutions(part, self.settings.conv) if len(part.shape) > 1 else ()

    @cached_property
    def sees_images(self) -> bool:
        return any(self._convolutions(part) for _, part in self.inputs)

    @cached_property
    def parameters(self) -> dict[str, tuple[Shape, float]]:
        """The shape and fan-in of each of one module's learned weights. An infinite fan-in starts at 0."""
        return {name: (shape, fan_in) for name, shape, fan_in in self._parameters()}

    def _parameters(self) -> Iterator[tuple[str, Shape, float]]:
        rows, active = {}, 0
        for name, part in self.inputs:
            size = self.frames * part.size * max(2 * self._waves(part), 1)
            if convolutions := self._convolutions(part):
                kernels, size = vision.shapes(name, part, self.frames, convolutions)
                yield from kernels
            rows[name] = size * max(part.classes, 1)
            active += size
        for name, count in rows.items():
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
            if self.centres(part):
                buffers[f"mean.{name}"] = (1, self.frames * part.size), 0.0
            if self.scales(part):
                buffers[f"gain.{name}"] = (1, self.frames * part.size), 1.0
        return buffers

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
