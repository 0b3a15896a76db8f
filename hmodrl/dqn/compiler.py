"""Runs the update as machine code or from a tape on a CPU, and as a CUDA graph on a GPU."""

import ast
import functools
import gc
import hashlib
import importlib
import logging
import os
import platform
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from hmodrl.dqn.library import Library
from hmodrl.dqn.update import Update

Tensors = dict[str, Tensor]
Call = Callable[[], object]  # runs one update on the tensors that it was made with

THIN = 8
WORTH_A_TAPE = 2**26  # products in a pass over the batch. With more, a tape would only take memory
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hmodrl"
    return Path(os.environ.get("HMODRL_CACHE") or default)


def compiled(update: Update, tensors: Tensors) -> Call:
    """The update as a shared library, built once for these shapes. If that fails for any reason, `uncompiled`."""
    try:
        library = cache_folder() / f"{_fingerprint(update, tensors)}.so"
        if not _is_whole(library):
            if not shutil.which(os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")):
                raise FileNotFoundError("there is no C++ compiler")
            library.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(library.with_suffix(".lock")):  # the runs of a sweep wait for one build
                if not _is_whole(library):
                    _build(update, tensors, library)
        loaded = Library(library, list(tensors.values()))
    except Exception as error:
        _warn("compiled", error)
        return uncompiled(update, tensors)
    return WithFallback("compiled", loaded, uncompiled(update, tensors))


def uncompiled(update: Update, tensors: Tensors) -> Call:
    """A small update is played from a tape, which gives the same numbers. An encoder may branch on what it sees."""
    plain, parameters = partial(update, tensors), tensors["parameters"]
    if update.sample.network.encoder or not parameters.is_cpu or len(parameters) * len(tensors["rows"]) > WORTH_A_TAPE:
        return plain
    tape = None

    def call() -> None:
        nonlocal tape
        if tape:
            return tape.play()
        with importlib.import_module("hmodrl.dqn.tape").Tape() as recording:
            plain()
        tape = recording

    return WithFallback("taped", call, plain)


@dataclass
class WithFallback:
    """Once `run` has failed, `slower` takes its place."""

    kind: str
    run: Call
    slower: Call

    def __call__(self) -> None:
        try:
            self.run()
        except Exception as error:
            if self.run is self.slower:
                raise
            _warn(self.kind, error)
            self.run = self.slower
            self.run()


def _warn(kind: str, error: Exception) -> None:
    """Compiling and taping take PyTorch's private API, which any release may change."""
    log.warning("Training without the %s update, which is slower: %s", kind, f"{error}\n".splitlines()[0])


def _checksum(library: Path) -> str:
    return hashlib.sha256(library.read_bytes()).hexdigest()


def _is_whole(library: Path) -> bool:
    """Loading a truncated library kills the process."""
    noted = library.with_suffix(".sha256")
    return library.exists() and noted.exists() and noted.read_bytes() == _checksum(library).encode()


def sources(module: str) -> dict[str, str]:
    """The text of one of our modules, and of all those that it imports, however indirectly."""
    found, waiting = {}, [module]
    while waiting:
        path = Path(__file__).parents[2].joinpath(*(name := waiting.pop()).split("."))
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if name not in found and name != "hmodrl" and file.is_file():
            found[name] = file.read_text("utf-8")
            for node in ast.walk(ast.parse(found[name])):
                if isinstance(node, ast.ImportFrom) and str(node.module).startswith("hmodrl"):
                    waiting += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return found


def _fingerprint(update: Update, tensors: Tensors) -> str:
    shapes = [(name, tensor.shape, tensor.dtype) for name, tensor in tensors.items()]
    machine = (platform.machine(), platform.libc_ver(), sorted(torch.cpu.get_capabilities().items()))
    code: Any = sources(__name__)
    if update.sample.network.encoder:  # its code may be anywhere, so the key holds all that it computes
        graph = _traced(update, tensors)
        constants = [getattr(graph, node.target) for node in graph.graph.nodes if node.op == "get_attr"]
        code = code, graph.code, [constant.tolist() for constant in constants]
    facts = (update, shapes, code, machine, torch.__version__, torch.get_num_threads())
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _product(a: Tensor, b: Tensor) -> Any:
    """A thin matrix product becomes a sum of products, which is fused with its neighbours and calls no library."""
    (_, rows, inner), columns = a.shape, b.shape[2]
    if inner <= THIN:
        a, b = _copied(a), b if b.stride(2) == 1 else _copied(b)
        return sum(a[:, :, k, None] * b[:, None, k] for k in range(inner))
    if columns <= THIN and a.stride(2) == 1:
        return ((_copied(a) if columns > 2 else a)[:, :, None] * _copied(b.mT)[:, None]).sum(3)
    if rows <= THIN:
        return (_copied(a)[..., None] * b[:, None]).sum(2)
    if columns <= THIN:
        return _product(b.mT, a.mT).mT
    return (a[0] @ b[0])[None] if len(a) == 1 else NotImplemented  # a call for one module is then shorter


def _copied(x: Tensor) -> Tensor:
    """Makes Inductor work a small factor out once, in rows, and not again for each product that it is in."""
    x = x.contiguous()
    return x.as_strided(x.shape, x.stride())


def _traced(update: Update, tensors: Tensors) -> Any:
    from torch.fx.experimental.proxy_tensor import make_fx

    def flat_update(*flat: Tensor) -> tuple[()]:
        update(dict(zip(tensors, flat, strict=True)))
        return ()

    trace = make_fx(
        flat_update,
        decomposition_table={torch.ops.aten.bmm.default: _product},
        tracing_mode="fake",
        _allow_non_fake_inputs=True,
    )
    with warnings.catch_warnings(action="ignore"):
        graph = trace(*tensors.values())
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def _build(update: Update, tensors: Tensors, library: Path) -> None:
    from torch._inductor import aot_compile  # seconds to import, which a cached update never pays

    log.info("Compiling the update. Later runs with these shapes will find it in %s.", library.parent)
    graph, inputs = _traced(update, tensors), tuple(tensors.values())
    # Not in the cache's folder, whose path may have a space, at which Inductor would split its command.
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        options = {"aot_inductor.output_path": f"{scratch}/update.so", "cpp.threads": torch.get_num_threads()}
        # Without AVX-512, a part of a vector is stored more slowly than its numbers one by one.
        options["cpp.enable_loop_tail_vec"] = torch.backends.cpu.get_cpu_capability() == "AVX512"
        options["cpp.use_decompose_tanh"] = True  # a GRU's gates then take a third of the time
        options["cpp.enable_floating_point_contract_flag"] = "fast"  # a product and a sum in one instruction
        options["memory_planning"] = True  # one allocation for all that lies between
        # These only shorten the build. Precompiled headers would take longer to make than they save in four builds.
        options["aot_inductor.compile_wrapper_opt_level"] = "Og"
        options["aot_inductor.precompile_headers"] = options["aot_inductor.enable_line_tables"] = False
        with torch.no_grad():
            shutil.copy(str(aot_compile(graph, inputs, options=options)), partial_copy := library.with_suffix(".part"))
    partial_copy.replace(library)
    library.with_suffix(".sha256").write_text(_checksum(library))


def captured(update: Update, tensors: Tensors) -> Call:
    """The update as a CUDA graph. It is captured at the first call, when the replay holds real rows."""
    capture = functools.cache(partial(_capture, update, tensors))
    return lambda: capture().replay()


def _capture(update: Update, tensors: Tensors) -> Any:
    before = {name: tensors[name].clone() for name in ("parameters", "momentum", "variance")}
    with torch.cuda.device(tensors["parameters"].device):
        side = torch.cuda.Stream()  # of this GPU, which the default capture stream may not be
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # libraries and constants must be set up before a capture
            for _ in range(3):
                update(tensors)
        torch.cuda.current_stream().wait_stream(side)
        gc.collect()  # an old graph that was freed during the capture would break it
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            update(tensors)
    for name, tensor in before.items():
        tensors[name].copy_(tensor)
    return graph
