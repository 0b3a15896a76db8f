"""Makes a round of compiled updates in a second thread while the agent acts.

The thread never takes the GIL, so it is woken through locks of Python's C interface. Whatever it has not begun when
the results are wanted is done by the caller. So which thread made an update depends on timing, and no number does.
"""

import ctypes
import threading

import numpy as np
import torch

from hmodrl.dqn import library
from hmodrl.dqn.compiler import Call
from hmodrl.foreign import address, call_for_int
from hmodrl.jit import without_gil
from hmodrl.machine import cores

MADE, QUEUED = range(2)  # of `counts`
STOP = -1  # in place of the number queued
IF_FREE, BLOCK = range(2)

_new_lock = ctypes.CFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release, _free_lock = (
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)((f"PyThread_{verb}_lock", ctypes.pythonapi)) for verb in ("release", "free")
)


class Overlap:
    """From `start` to `finish`, nothing else may change what the update reads, or read what it changes."""

    def __init__(self, call: Call, drawn: np.ndarray, capacity: int) -> None:
        """`drawn` holds all that differs from one update to the next. At most `capacity` updates wait at once."""
        self._call, self._drawn, self._queue = call, drawn, np.zeros((capacity, len(drawn)), drawn.dtype)
        self._counts, self._queued, self._lent = np.zeros(2, np.int64), 0, False
        self._has_a_core = cores() > torch.get_num_threads()
        self._thread: threading.Thread | None = None

    def put(self) -> None:
        """Queue an update of what is drawn now."""
        self._queue[self._queued] = self._drawn
        self._queued += 1

    def start(self) -> None:
        compiled = getattr(self._call, "run", None)
        if self._queued and self._has_a_core and isinstance(compiled, library.Library):
            self._thread = self._thread or self._new_thread(compiled)
            self._counts[QUEUED], self._lent = self._queued, True
            _release(self._go)

    def finish(self) -> None:
        """An update that failed in the thread is tried again here, where it can fall back or raise."""
        made = self._take_back()
        queued, self._queued = self._queued, 0
        for index in range(made, queued):
            self._drawn[:] = self._queue[index]
            self._call()

    def _take_back(self) -> int:
        """Gives the number of updates that the thread has made."""
        lent, self._lent = self._lent, False
        if not lent or _acquire(self._go, IF_FREE):
            return 0
        _acquire(self._done, BLOCK)
        return self._counts[MADE]

    def _new_thread(self, compiled: library.Library) -> threading.Thread:
        self._go, self._done, threads = _new_lock(), _new_lock(), torch.get_num_threads()
        for lock in (self._go, self._done):
            _acquire(lock, BLOCK)
        locks = address(_acquire), address(_release), self._go, self._done

        def serve() -> None:
            torch.set_num_threads(threads)
            _serve(locks, self._counts, self._queue, self._drawn, compiled.entry, compiled.handles)

        (thread := threading.Thread(target=serve, name="hmodrl updates", daemon=True)).start()
        return thread

    def close(self) -> None:
        """Updates that have not begun are dropped."""
        self._take_back()
        thread, self._thread, self._queued = self._thread, None, 0
        if thread:
            self._counts[QUEUED] = STOP
            _release(self._go)
            thread.join()
            for lock in (self._go, self._done):
                _free_lock(lock)


@without_gil
def _serve(
    locks: tuple[int, ...], counts: np.ndarray, queue: np.ndarray, drawn: np.ndarray, entry: tuple[int, int, int],
    handles: np.ndarray,
) -> None:  # fmt: skip
    acquire, release, go, done = locks
    while True:
        call_for_int(acquire, (go, BLOCK))
        if counts[QUEUED] == STOP:
            return
        counts[MADE] = 0
        for waiting in queue[: counts[QUEUED]]:
            for index, word in enumerate(waiting):
                drawn[index] = word
            if not library.run(entry, handles):
                break
            counts[MADE] += 1
        call_for_int(release, (done,))
