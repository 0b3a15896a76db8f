"""The cores and the memory that this process may use, which a scheduler or a container may have limited."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import psutil

from hmodrl.errors import UserError

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_saved: ContextVar[Path | None] = ContextVar("saved", default=None)


def cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        counts += [math.ceil(quota / period) for quota, period in _limits(*files) if quota > 0]
    return min(counts)


def memory_limit() -> int:
    """In bytes. It does not depend on what else is running."""
    return min(psutil.virtual_memory().total, _group_limit(), _address_limit())


def free_memory() -> int:
    """In bytes. Of a control group's memory, only this process's own share is known to be taken for good."""
    used = psutil.Process().memory_info()
    return max(min(psutil.virtual_memory().available, _group_limit() - used.rss, _address_limit() - used.vms), 0)


def _group_limit() -> int:
    files = ("memory.max", "memory.limit_in_bytes")
    return min((limit for file in files for (limit,) in _limits(file)), default=sys.maxsize)


def _address_limit() -> int:
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if sys.platform == "linux" else -1
    return limit if limit >= 0 else sys.maxsize


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse to take `size` bytes that are not there."""
    if size > (free := free_memory()):
        raise UserError(f"{what} needs {size / 1e9:,.1f} GB, and {free / 1e9:.1f} GB is free. {remedy}")


@contextmanager
def to_be_filled_from(file: Path | None) -> Iterator[None]:
    """A description is cheap to write. Within this block, it cannot ask for more numbers than `file` could hold."""
    token = _saved.set(file)
    try:
        yield
    finally:
        _saved.reset(token)


def require_saved(numbers: float) -> None:
    if (file := _saved.get()) and file.is_file() and 4 * numbers > file.stat().st_size:
        raise UserError(f"{file} is damaged, or does not match its description, which has {numbers:,.0f} numbers.")


def _limits(*files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for each control group that we are in, of version 1 or 2, and those above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield [int(x) for file in files for x in (CGROUPS / controllers / folder / file).read_text().split()]
