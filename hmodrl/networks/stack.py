"""DQN modules, and stacks of them that act and learn as one network."""

import importlib
from functools import cached_property
from typing import Any

import numpy as np

from hmodrl import settings
from hmodrl.arrays import Array, Observation, State
from hmodrl.errors import UserError
from hmodrl.machine import require_memory, require_saved
from hmodrl.networks.arithmetic import GENERAL
from hmodrl.networks.module import Module
from hmodrl.networks.network import Network, Weights
from hmodrl.spaces import Spaces

MAX_WEIGHTS = 2**28  # in one stack


class DqnModule(Module):
    trainer = "dqn"

    def __init__(self, spaces: Spaces, network: settings.Network, rng: np.random.Generator, encoder: Any) -> None:
        """`encoder` is a `torch.nn.Module`, or None."""
        if network.recurrent and (not network.hidden or network.history > 1 or network.remember_when):
            raise UserError("a recurrent network needs a hidden layer, and takes no history or remember_when.")
        if network.remember_when and spaces.part(network.remember_when).size != 1:
            raise UserError(f"remember_when needs a part with one value, and {network.remember_when} has more.")
        inputs = tuple(item for item in spaces.parts.items() if item[0] != network.remember_when)
        if not inputs:
            raise UserError("the network has no inputs.")
        if encoder is not None:
            if network.history > 1 or network.remember_when or network.fourier or network.conv:
                raise UserError("an encoder reads the present observation itself, with no history, fourier or conv.")
            encoder = importlib.import_module("hmodrl.networks.encoder").Encoder(encoder, dict(inputs))
        self.network = Network(network, inputs, spaces.actions, spaces.branches, encoder)
        _require_room(self.network.size)
        require_saved(self.network.size)
        self.weights = {
            name: (2 * rng.random(shape, np.float32) - 1) / np.float32(fan_in**0.5)
            for name, (shape, fan_in) in self.network.parameters.items()
        } | {
            name: np.full(shape, value, self.network.buffer_dtype)
            for name, (shape, value) in self.network.buffers.items()
        }
        for name, tensor in encoder.tensors.items() if encoder else ():
            self.weights[name][:] = tensor.detach().flatten().numpy()

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """A layer calls its modules a stack at a time, which is faster."""
        alone = Networks(self.network, {name: weight[None] for name, weight in self.weights.items()})
        values, state = alone(obs, state, first)
        return values[:, 0], state


def _require_room(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise UserError(f"{weights:,} weights are past the limit of {MAX_WEIGHTS:,}. Use a smaller network.")
    require_memory(8 * weights, f"A network of {weights:,} parameters", "Use a smaller one.")


class Networks:
    """Q-networks of one shape, which act in one call. Each of their weights has a leading `[modules]` axis."""

    def __init__(self, network: Network, weights: Weights) -> None:
        self.network, self.weights = network, weights
        self.on_device: Weights | None = None  # while a GPU trains them, they act there too
        self.arithmetic = GENERAL  # how they act on arrays
        if network.needs_torch:
            importlib.import_module("torch")  # before the run limits its threads

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Values `[envs, modules, actions]`, each in its objective's units."""
        if not isinstance(first, np.ndarray):
            weights, arithmetic = self.on_device or self.tensors, GENERAL
        elif self.on_device or self.network.needs_torch:
            return self._through_torch(obs, state, first)
        else:
            weights, arithmetic = self.weights, self.arithmetic
        values, state = self.network(weights, obs, state, first, False, arithmetic)
        return arithmetic.in_units(values, weights["unit"]), state

    @cached_property
    def tensors(self) -> Weights:
        import torch  # only now: an agent without large convolutions acts in NumPy alone

        return {name: torch.from_numpy(weight) for name, weight in self.weights.items()}

    def _through_torch(self, obs: Observation, state: State, first: np.ndarray) -> tuple[Array, State]:
        import torch

        device = (self.on_device or self.tensors)["unit"].device

        def moved(arrays: Any) -> Any:
            return arrays and {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}

        values, state = self(moved(obs), moved(state), torch.as_tensor(first, device=device))
        return values.numpy(force=True), {name: array.numpy(force=True) for name, array in state.items()}


class Stack(Networks):
    """Modules of one shape. Their weights become views of the stack's two flat vectors."""

    def __init__(self, modules: list[DqnModule]) -> None:
        network = modules[0].network
        _require_room(network.size * len(modules))
        self.parameters, self.buffers = (
            np.concatenate([module.weights[name].ravel() for name in layout for module in modules])
            for layout in (network.parameters, network.buffers)
        )
        super().__init__(network, network.views(self.parameters, self.buffers))
        for index, module in enumerate(modules):
            module.weights = {name: weight[index] for name, weight in self.weights.items()}
        if network.encoder:
            network.encoder.share(modules[0].weights)
