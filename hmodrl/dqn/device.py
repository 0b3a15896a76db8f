"""The replay as tensors, where the update runs."""

import torch

from hmodrl.data.collector import Collector
from hmodrl.data.replay import NONE, Replay
from hmodrl.errors import UserError
from hmodrl.hierarchy.trainer import Job
from hmodrl.machine import require_memory


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def require_device(device: str) -> None:
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UserError(f"device={device}, but PyTorch sees {torch.cuda.device_count()} GPUs. Use device=cpu.")


def require_room_to_learn(collector: Collector, job: Job) -> None:
    """The target network, Adam's moments, the gradient and the batch's values, with some room for what lies between."""
    numbers = sum(
        len(members) * (10 * stack.network.size + 8 * job.settings.batch_size * sum(stack.network.widths))
        for stack, members, _ in collector.stacks
    )
    if job.device == "cpu":
        require_memory(4 * numbers, "Learning", "Use fewer actions, a smaller network or a smaller trainer.batch_size.")


class DeviceReplay:
    """On the CPU these tensors are the replay itself. On a GPU they are a copy, which `catch_up` keeps current."""

    def __init__(self, replay: Replay, device: str) -> None:
        require_device(device)
        self.replay, self.is_a_copy = replay, device != "cpu"
        try:
            self.tensors = {name: torch.from_numpy(array).to(device) for name, array in replay.arrays.items()}
        except torch.OutOfMemoryError:
            size = sum(array.nbytes for array in replay.arrays.values()) / 1e9
            raise UserError(f"A replay of {size:.1f} GB does not fit on {device}. Lower trainer.replay_size.") from None
        self._sent, self._open = 0, replay.current.tolist()

    def resend(self, name: str) -> None:
        """Take up a change to rows that have been sent."""
        if self.is_a_copy:
            self.tensors[name].copy_(torch.from_numpy(self.replay.arrays[name]))

    def catch_up(self) -> None:
        """Send the rows from the oldest that was still being written last time."""
        if not self.is_a_copy:
            return
        replay, sent = self.replay, self._sent
        ages = [(sent - 1 - row) % replay.size + 1 for row in self._open if row != NONE]
        count = min(replay.written - sent + max(ages, default=0), len(replay))
        stop = replay.written % replay.size
        pieces = [slice(stop - count, stop)] if count <= stop else [slice(stop - count, None), slice(stop)]
        for name, tensor in self.tensors.items():
            for rows in pieces:
                tensor[rows].copy_(torch.from_numpy(replay.arrays[name][rows]), non_blocking=True)
        self._sent, self._open = replay.written, replay.current.tolist()
