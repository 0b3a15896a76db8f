"""Runs an update that is not compiled from a tape of its operations, as a CUDA graph does on a GPU.

The tape holds only the arithmetic that changes and is used. Python's own work, the views, autograd and the constants
are done once, while it is recorded. So the update must draw no random numbers.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
WITH_OUT = {
    aten.index: aten.index.Tensor_out.op,
    aten.relu: partial(torch.clamp_min, min=0),
    aten.threshold_backward: lambda *args, out: aten.threshold_backward.grad_input.op(*args, grad_input=out),
    aten._to_copy: lambda x, out, **_: out.copy_(x),
}
READ_ONLY_SHAPES = {aten.ones_like, aten.zeros_like, aten.new_zeros}
BINARY = {aten.add, aten.sub, aten.mul, aten.mul_, aten.div, aten.eq, aten.ne, aten.gt}


class Operation(NamedTuple):
    """`reads` and `writes` are the addresses of storages, which a tensor shares with its views."""

    function: Any
    args: tuple
    keywords: dict[str, Any]
    result: Any
    reads: set[int]
    writes: set[int]
    in_place: bool


class Tape(TorchDispatchMode):
    """Records while it is entered. Every result keeps its memory, and `play` fills each again."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or PyTorch would take seconds to import it."""
        return False

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function.op(*args, **(kwargs := kwargs or {}))
        if not (function.is_view or function is aten._unsafe_view.default):
            reads = set() if function.overloadpacket in READ_ONLY_SHAPES else _storages([args, [*kwargs.values()]])
            in_place = function._schema.is_mutable
            self.operations.append(Operation(function, args, kwargs, result, reads, _storages([result]), in_place))
        return result

    @cached_property
    def calls(self) -> list[Callable[[], Any]]:
        return [_call(operation) for operation in _used(_changing(self.operations))]

    def play(self) -> None:
        with torch.inference_mode():
            for call in self.calls:
                call()


def _storages(values: Iterable) -> set[int]:
    found = set()
    for value in values:
        if isinstance(value, Tensor):
            found.add(value.untyped_storage().data_ptr())
        elif isinstance(value, list | tuple):
            found |= _storages(value)
    return found


def _changing(operations: list[Operation]) -> list[Operation]:
    """Leaves out those that make a constant: it comes of constants alone, and nothing writes over it."""
    overwritten = {storage for operation in operations if operation.in_place for storage in operation.writes}
    constants: set[int] = set()
    for operation in operations:
        if operation.reads <= constants and not operation.writes & overwritten:
            constants |= operation.writes
    return [operation for operation in operations if operation.in_place or not operation.writes <= constants]


def _used(operations: list[Operation]) -> list[Operation]:
    """Leaves out those whose results lead to no change in place."""
    kept, needed = [], set[int]()
    for operation in reversed(operations):
        if operation.in_place or operation.writes & needed:
            kept.append(operation)
            needed |= operation.reads | operation.writes
    return kept[::-1]


def _call(operation: Operation) -> Callable[[], Any]:
    """Most operations can write straight into their result."""
    function, args, keywords, result = operation[:4]
    name, whole = function.overloadpacket, partial(function.op, *args, **keywords)
    if name in BINARY and (args[0].dtype, type(args[1])) in ((torch.float32, float), (torch.int64, int)):
        args = args[0], torch.tensor(args[1], dtype=args[0].dtype), *args[2:]  # or each call would make that tensor
    if operation.in_place:
        return partial(getattr(Tensor, name.__name__), *args, **keywords) if name in BINARY else whole
    if not isinstance(result, Tensor):
        return lambda: [old.copy_(new) for old, new in zip(result, whole(), strict=True) if old is not None]
    with suppress(AttributeError, TypeError, RuntimeError):
        (direct := partial(WITH_OUT.get(name) or getattr(torch, name.__name__), *args, **keywords, out=result))()
        return direct
    return lambda: result.copy_(whole())
