"""Runs an update that is not compiled from a tape of its operations, as a CUDA graph does on a GPU.

The tape holds only the arithmetic. Python's own work, the views and autograd are done once, while it is recorded.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
WITH_OUT = {aten.index.Tensor: aten.index.Tensor_out.op, aten.relu.default: partial(torch.clamp_min, min=0)}


class Tape(TorchDispatchMode):
    """Records while it is entered. Every result keeps its memory, and `play` fills each again."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or PyTorch would take seconds to import it."""
        return False

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(operation.op, *args, **(kwargs or {}))
        result = call()
        if operation._schema.is_mutable:
            self.calls.append(call)
        elif not (operation.is_view or operation is aten._unsafe_view.default):
            self.calls.append(_filling(result, operation, call))
        return result

    def play(self) -> None:
        with torch.inference_mode():
            for call in self.calls:
                call()


def _filling(result: Any, operation: Any, call: partial) -> Callable[[], Any]:
    """Most operations can write straight into their result."""
    if not isinstance(result, Tensor):
        return lambda: [old.copy_(new) for old, new in zip(result, call(), strict=True) if old is not None]
    with suppress(AttributeError, TypeError, RuntimeError):
        function = WITH_OUT.get(operation) or getattr(torch, operation.overloadpacket.__name__)
        (direct := partial(function, *call.args, **call.keywords, out=result))()
        return direct
    return lambda: result.copy_(call())
