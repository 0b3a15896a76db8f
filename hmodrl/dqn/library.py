"""A compiled update, called through AOTInductor's C interface. Unlike PyTorch's own runner, that needs no GIL."""

import ctypes
import weakref
from ctypes import c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hmodrl.foreign import address, call_for_int
from hmodrl.jit import in_place


class Library:
    """A call runs it on `tensors`, which it changes in place. So does `run(entry, handles)`, in any thread."""

    def __init__(self, path: Path, tensors: list[Tensor]) -> None:
        code, model = ctypes.CDLL(str(path)), c_void_p()
        if code.AOTInductorModelContainerCreateWithDevice(ctypes.byref(model), c_size_t(1), b"cpu", None):
            raise RuntimeError("the library cannot be loaded")
        unwrap = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
        kept = [unwrap(capsule, None) for capsule in torch._C._aoti.unsafe_alloc_void_ptrs_from_tensors(tensors)]
        self.entry = address(code.aoti_torch_new_tensor_handle), address(code.AOTInductorModelContainerRun), model.value
        self.handles = np.array([kept, kept], np.int64)
        weakref.finalize(self, _free, code, model, kept).atexit = False

    def __call__(self) -> None:
        if not run(self.entry, self.handles):
            raise RuntimeError("the library reported an error")


@in_place
def run(entry: tuple[int, int, int], handles: np.ndarray) -> bool:
    """False if it fails. The library frees the handles that it is given, so it gets copies, in the second row."""
    copy_handle, run_model, model = entry
    count, copies = handles.shape[1], np.int64(handles[1].ctypes.data)
    for index in range(count):
        call_for_int(copy_handle, (handles[0, index], copies + index * handles.itemsize))
    return call_for_int(run_model, (model, copies, count, 0, 0, 0, 0)) == 0  # no outputs, stream or proxy executor


def _free(code: ctypes.CDLL, model: c_void_p, handles: list[int]) -> None:
    code.AOTInductorModelContainerDelete(model)
    for handle in handles:
        code.aoti_torch_delete_tensor_object(c_void_p(handle))
