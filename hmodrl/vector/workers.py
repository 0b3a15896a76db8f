"""Lanes in subprocesses, for slow environments. A crash or a hang becomes an error, and no worker outlives us."""

import multiprocessing
import os
import signal
import threading
import traceback
from contextlib import suppress
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

from hmodrl.errors import UserError
from hmodrl.vector.make import Task
from hmodrl.vector.subenv import Lanes


class Workers:
    def __init__(self, count: int, task: Task, seeds: list[int], cap: int | None, render: bool) -> None:
        self.timeout = task.config.timeout
        self.shares = [slice(*ends) for ends in pairwise(len(seeds) * i // count for i in range(count + 1))]
        self.pipes, self.processes = [], []
        for share in self.shares:
            ours, theirs = multiprocessing.Pipe()
            arguments = (theirs, task, seeds[share], cap, render)
            process = multiprocessing.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.pipes.append(ours)
            self.processes.append(process)

    def call(self, method: str, arguments: list[Any] | None = None) -> list[Any]:
        try:
            for pipe, share in zip(self.pipes, self.shares, strict=True):
                pipe.send((method, arguments and arguments[share]))
            return [result for pipe in self.pipes for result in self._receive(pipe, method)]
        except (EOFError, OSError):
            raise UserError(f"An environment's process died during {method}().") from None

    def _receive(self, pipe: Any, method: str) -> list[Any]:
        if not pipe.poll(self.timeout):
            raise UserError(f"An environment hung in {method}() for {self.timeout:g} s, which is env.timeout.")
        results = pipe.recv()
        if isinstance(results, str):
            raise UserError(f"An environment failed in {method}(): {results}")
        return results

    def close(self) -> None:
        self.timeout = min(self.timeout, 2)
        with suppress(UserError):
            self.call("close")
        for process in self.processes:
            process.kill()
            process.join()


def _serve(pipe: Connection, task: Task, seeds: list[int], cap: int | None, render: bool) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent needs us while it saves, and then ends us
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    lanes = None
    with suppress(EOFError):
        while request := pipe.recv():
            try:
                lanes = lanes or Lanes(task, seeds, cap, render)
                pipe.send(lanes.call(*request))
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                pipe.send(f"{error!r} at {frame.filename}, line {frame.lineno}.")


def _exit_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
