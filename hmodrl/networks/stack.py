"""DQN modules, and stacks of them that act and learn as one network."""

import importlib
from functools import cached_property
from typing import Any

import numpy as np

from hmodrl import settings
from hmodrl.arrays import Array, Observation, State
from hmodrl.errors import UserError
from hmodrl.networks.network import Network, Weights
from hmodrl.spaces import Spaces

MAX_WEIGHTS = 2**28  # in one stack


class DqnModule:
    def __init__(self, spaces: Spaces, network: settings.Network, rng: np.random.Generator) -> None:
        if network.recurrent and (not network.hidden or network.history > 1 or network.remember_when):
            raise UserError("a recurrent network needs a hidden layer, and takes no history or remember_when.")
        if network.remember_when and spaces.part(network.remember_when).size != 1:
            raise UserError(f"remember_when needs a part with one value, and {network.remember_when} has more.")
        inputs = tuple(item for item in spaces.parts.items() if item[0] != network.remember_when)
        if not inputs:
            raise UserError("the network has no inputs.")
        self.network = Network(network, inputs, spaces.actions)
        _require_room(self.network.size)
        self.weights = {
            name: (2 * rng.random(shape, np.float32) - 1) / np.float32(fan_in**0.5)
            for name, (shape, fan_in) in self.network.parameters.items()
        } | {name: np.full(shape, value, np.float32) for name, (shape, value) in self.network.buffers.items()}


def _require_room(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise UserError(f"{weights:,} weights are past the limit of {MAX_WEIGHTS:,}. Use a smaller network.")


class Stack:
    """Modules of one shape. Their weights become views of the stack's two flat vectors."""

    def __init__(self, modules: list[DqnModule]) -> None:
        self.network = network = modules[0].network
        _require_room(network.size * len(modules))
        self.parameters, self.buffers = (
            np.concatenate([module.weights[name].ravel() for name in layout for module in modules])
            for layout in (network.parameters, network.buffers)
        )
        self.weights = network.views(self.parameters, self.buffers)
        for index, module in enumerate(modules):
            module.weights = {name: weight[index] for name, weight in self.weights.items()}
        self.on_device: Weights | None = None  # while a GPU trains the stack, it acts there too
        if network.sees_images:
            importlib.import_module("torch")  # before the run limits its threads

    def __call__(self, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        """Values `[envs, modules, actions]`, each in its objective's units."""
        if not isinstance(first, np.ndarray):
            return self._values(self.on_device or self.tensors, obs, state, first)
        if self.on_device or self.network.sees_images:
            return self._through_torch(obs, state, first)
        return self._values(self.weights, obs, state, first)

    def _values(self, weights: Weights, obs: Observation, state: State, first: Array) -> tuple[Array, State]:
        values, state = self.network(weights, obs, state, first)
        return (values * weights["unit"]).swapaxes(0, 1), state

    @cached_property
    def tensors(self) -> Weights:
        import torch  # only now: an agent without convolutions acts in NumPy alone

        return {name: torch.from_numpy(weight) for name, weight in self.weights.items()}

    def _through_torch(self, obs: Observation, state: State, first: np.ndarray) -> tuple[Array, State]:
        import torch

        device = (self.on_device or self.tensors)["unit"].device

        def moved(arrays: Any) -> Any:
            return arrays and {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}

        values, state = self(moved(obs), moved(state), torch.as_tensor(first, device=device))
        return values.numpy(force=True), {name: array.numpy(force=True) for name, array in state.items()}
