"""The replay as tensors, where the update runs."""

import numpy as np
import torch

from hmodrl.data.replay import NONE, Replay
from hmodrl.errors import UserError


def require_device(device: str) -> None:
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UserError(f"device={device}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use device=cpu.")


class DeviceReplay:
    """On the CPU these tensors are the replay itself. On a GPU they are a copy, which `catch_up` keeps current."""

    def __init__(self, replay: Replay, device: str) -> None:
        require_device(device)
        self.replay = replay
        try:
            self.tensors = {name: torch.from_numpy(array).to(device) for name, array in replay.arrays.items()}
        except torch.OutOfMemoryError:
            size = sum(array.nbytes for array in replay.arrays.values()) / 1e9
            raise UserError(f"A replay of {size:.1f} GB does not fit on {device}. Lower trainer.replay_size.") from None
        self._sent, self._open = 0, replay.current.copy()

    def catch_up(self) -> None:
        """Send the new rows, and those that were still being written last time."""
        replay = self.replay
        new = np.arange(max(self._sent, replay.written - replay.size), replay.written) % replay.size
        rows = np.union1d(new, self._open[self._open != NONE])
        index = torch.as_tensor(rows, device=self.tensors["links"].device)
        for name, tensor in self.tensors.items():
            tensor[index] = torch.as_tensor(replay.arrays[name][rows], device=tensor.device)
        self._sent, self._open = replay.written, replay.current.copy()
