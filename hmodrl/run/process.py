"""How a run uses its process: threads, cuDNN, and the signals that ask it to stop."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """PyTorch, if it is in use, gets `threads`. NumPy only acts, and a pool of its own would fight PyTorch's."""
    torch = sys.modules.get("torch")
    before = torch and torch.get_num_threads()
    with threadpool_limits(1, "blas"):
        if torch:
            torch.set_num_threads(threads)
        try:
            yield
        finally:
            if torch:
                torch.set_num_threads(before)


@contextmanager
def repeatable_convolutions() -> Iterator[None]:
    """Left to choose, cuDNN may sum a gradient in a changing order, so that a seed gives other parameters."""
    if not (torch := sys.modules.get("torch")):
        yield
        return
    cudnn = torch.backends.cudnn
    before, (cudnn.deterministic, cudnn.benchmark) = (cudnn.deterministic, cudnn.benchmark), (True, False)
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


@contextmanager
def stop_requests(numbers: Sequence[int] = STOP_SIGNALS) -> Iterator[list[int]]:
    """A list that gains each stop signal received, so that the run can save first. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = numbers if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
