"""Sub-environments in worker processes. A crash or a hang becomes an error, and no worker outlives us."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import gymnasium

from hmodrl.errors import UserError
from hmodrl.machine import cores
from hmodrl.vector.subenv import SubEnvs
from hmodrl.vector.task import Task

START = "fork" if sys.platform == "linux" else "spawn"  # never the default, which a sweep's launcher may have changed
SLOW_STEP_SECONDS = 2e-3


def worker_count(task: Task, envs: int) -> int:
    """They start unasked only by forking, since spawning runs the user's script again."""
    if task.config.workers is not None:
        if task.config.workers and task.shared:
            raise UserError(
                "env.workers needs copies of the environment, and there is only one. Give an id or a class."
            )
        return min(task.config.workers, envs)
    can = START == "fork" and not multiprocessing.current_process().daemon and not task.shared
    return min(cores(), envs) if can and task.step_seconds > SLOW_STEP_SECONDS and min(cores(), envs) > 1 else 0


class Workers:
    def __init__(self, count: int, task: Task, seeds: list[int], cap: int | None, render: bool) -> None:
        self.timeout = task.config.timeout
        context: Any = multiprocessing.get_context(START)
        work: Any = replace(task, draws=True, parked=None), gymnasium.registry.get(task.config.id or "")
        work = work if START == "fork" else cloudpickle.dumps(work)  # an id may be registered in this process alone
        self.shares = [slice(*ends) for ends in pairwise(len(seeds) * i // count for i in range(count + 1))]
        self.pipes, self.processes = [], []
        for share in self.shares:
            ours, theirs = context.Pipe()
            arguments = (theirs, work, seeds[share], cap, render)
            process = context.Process(target=_serve, args=arguments, daemon=True)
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


def _serve(pipe: Connection, work: Any, seeds: list[int], cap: int | None, render: bool) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent needs us while it saves, and then ends us
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    task, spec = cloudpickle.loads(work) if isinstance(work, bytes) else work
    if spec:
        gymnasium.registry[spec.id] = spec
    envs = None
    with suppress(EOFError):
        while request := pipe.recv():
            try:
                envs = envs or SubEnvs(task, seeds, cap, render)
                pipe.send(envs.call(*request))
            except UserError as error:
                pipe.send(str(error))
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                pipe.send(f"{error!r} at {frame.filename}, line {frame.lineno}.")


def _exit_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
