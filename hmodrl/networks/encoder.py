"""The user's own `torch.nn.Module` as the front of a Q-network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from hmodrl.arrays import Array, Observation
from hmodrl.errors import UserError
from hmodrl.spaces import Part

PREFIX = "encoder."


class Encoder:
    """Its parameters and buffers live among the network's, so they are copied to the target network and saved alike.

    It is in training mode only for the pass that the gradient goes through.
    """

    def __init__(self, module: Any, inputs: Mapping[str, Part]) -> None:
        if not isinstance(module, torch.nn.Module):
            raise UserError(f"an encoder is a torch.nn.Module, and this is {module!r:.60}.")
        self.module, self.inputs = module.cpu().float().eval(), inputs
        trial: Observation = {name: np.full((2, *part.shape), part.start, part.dtype) for name, part in inputs.items()}
        try:
            with torch.no_grad():
                features = self.module(self._given(trial))
        except Exception as error:
            seen = ", ".join(f"{name}: {part}" for name, part in inputs.items())
            raise UserError(f"the encoder fails on a batch of the observation {{{seen}}}: {error}") from error
        if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
            found = list(features.shape) if isinstance(features, torch.Tensor) else type(features).__name__
            raise UserError(f"the encoder must give [batch, features], and for a batch of 2 it gave {found}.")
        self.features = features.shape[1]
        self.tensors = {PREFIX + name: x for name, x in (*module.named_parameters(), *module.named_buffers())}
        self.not_learned = [name for name, tensor in self.tensors.items() if not tensor.requires_grad]

    def __repr__(self) -> str:
        return f"Encoder({self.features})"

    def share(self, weights: Mapping[str, np.ndarray]) -> None:
        """From now on, the user's module holds these very arrays."""
        for name, tensor in self.tensors.items():
            if tensor.is_floating_point():
                tensor.data = torch.from_numpy(np.asarray(weights[name])).reshape(tensor.shape)

    def __call__(self, weights: Mapping[str, Array], obs: Observation, learning: bool) -> Array:
        """`[1, envs, features]`. While `learning`, it updates the buffers among `weights` in place."""
        if self.module.training:
            self.module.eval()
        if isinstance(weights["unit"], np.ndarray):
            with torch.inference_mode():
                return self.module(self._given(obs)).numpy()[None]
        own = {name: weights[name].reshape(x.shape).to(x.dtype) for name, x in self.tensors.items()}
        try:
            self.module.train(learning)
            named = {name.removeprefix(PREFIX): tensor for name, tensor in own.items()}
            features = torch.func.functional_call(self.module, named, (self._given(obs),))
        finally:
            self.module.eval()
        for name, tensor in own.items():
            if learning and not tensor.is_floating_point():  # a count, which the cast has copied
                weights[name].copy_(tensor.reshape(weights[name].shape))
        return features[None]

    def _given(self, obs: Observation) -> Any:
        """Classes as int64 and all else as float32, unscaled. A Dict or Tuple observation is a dict of its parts."""
        tensors = {name: torch.as_tensor(obs[name]) for name in self.inputs}
        tensors = {name: x.long() if self.inputs[name].classes else x.float() for name, x in tensors.items()}
        return tensors if any(part.path for part in self.inputs.values()) else tensors["obs"]
