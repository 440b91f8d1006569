"""The C functions of the driver and of cuBLAS, behind a real `libcuda.so.1` whose functions jump back here."""

import ctypes
import hashlib
import itertools
import os
import subprocess
import tempfile
import traceback
from ctypes import POINTER, c_float, c_int, c_longlong, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from . import _machine

_CACHE = Path(__file__).with_name("__pycache__")
_NOT_INITIALISED, _INVALID, _CAPTURE_INVALIDATED = 3, 1, 901

functions = {}  # by name; a test may wrap one
objects = {}  # kernels, graphs and cuBLAS handles, by the number that stands for each
_signatures = {}
_numbers = itertools.count(2**40 + id(objects) % 2**20 * 2**20)


def register(thing):
    objects[number := next(_numbers)] = thing
    return number


def compiled(source, *flags):
    """The path of a shared library. It is kept in __pycache__."""
    path = _CACHE / f"{hashlib.sha256(source.encode()).hexdigest()[:32]}.so"
    if not path.exists():
        _CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
            command = [
                "g++",
                "-std=c++17",
                "-O1",
                "-shared",
                "-fPIC",
                "-nostdlib",
                *flags,
                "-xc++",
                "-",
                "-lm",
                "-lgcc",
            ]
            subprocess.run([*command, "-o", "library"], input=source, text=True, cwd=folder, check=True)
            os.replace(Path(folder, "library"), path)
    return str(path)


def load():
    """Returns the library's path."""
    lines = []
    for name, kinds in _signatures.items():
        types = [
            {c_int: "int", c_longlong: "long long", c_size_t: "long"}.get(kind, "void*") for kind in kinds
        ]
        parameters = ", ".join(f"{type} a{n}" for n, type in enumerate(types))
        arguments = ", ".join(f"a{n}" for n in range(len(types)))
        lines.append(f"int (*{name}_hook)({parameters});")
        lines.append(f"int {name}({parameters}) {{ return {name}_hook ? {name}_hook({arguments}) : 3; }}")
    path = compiled('extern "C" {\n' + "\n".join(lines) + "}", "-Wl,-soname,libcuda.so.1")
    library = ctypes.CDLL(path)
    for name, kinds in _signatures.items():
        hook = ctypes.CFUNCTYPE(c_int, *kinds)(lambda *arguments, name=name: _status_of(name, arguments))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(hook))  # the library outlives this module
        c_void_p.in_dll(library, f"{name}_hook").value = ctypes.cast(hook, c_void_p).value
    return path


def unload():
    """A library cannot be unloaded, but it can say from now on that CUDA has not started."""
    library = ctypes.CDLL(load())
    for name in _signatures:
        c_void_p.in_dll(library, f"{name}_hook").value = None


def _status_of(name, arguments):
    if not _machine.started():
        return _NOT_INITIALISED
    try:
        return functions[name](*arguments) or 0
    except BaseException:
        traceback.print_exc()
        return _INVALID


def _exported(*kinds):
    def export(function):
        functions[function.__name__], _signatures[function.__name__] = function, kinds
        return function

    return export


def _queue(stream):
    return _machine.queues[stream] if stream else _machine.default_queues[_machine.thread.device]


@_exported(c_int, POINTER(c_void_p))
def cuGetErrorName(status, name):
    return _INVALID


@_exported(POINTER(c_int))
def cuDeviceGetCount(count):
    count[0] = _machine.DEVICES


@_exported(POINTER(c_void_p))
def cuCtxGetCurrent(context):
    context[0] = int(_machine.thread.has_context)


@_exported(c_int, POINTER(c_int), POINTER(c_int))
def cuDevicePrimaryCtxGetState(device, flags, active):
    active[0] = device in _machine.contexts


@_exported(c_void_p, *[c_int] * 7, c_void_p, POINTER(c_void_p), c_void_p)
def cuLaunchKernel(kernel, blocks, _y, _z, threads, _ty, _tz, _shared, stream, arguments, _extra):
    assert _machine.thread.has_context
    values = [ctypes.string_at(arguments[n], size) for n, size in enumerate(objects[kernel]._sizes)]
    objects[kernel]._launch(blocks, threads, values, _queue(stream))


@_exported(c_void_p, c_int)
def cuStreamBeginCapture_v2(stream, mode):
    _machine.recordings[_queue(stream)] = []


@_exported(c_void_p, POINTER(c_void_p))
def cuStreamEndCapture(stream, graph):
    if None in (recorded := _machine.recordings.pop(_queue(stream))):
        return _CAPTURE_INVALIDATED
    graph[0] = register(recorded)
    return 0


@_exported(POINTER(c_void_p), c_void_p, c_longlong)
def cuGraphInstantiateWithFlags(executable, graph, flags):
    executable[0] = register(objects[graph])


@_exported(c_void_p)
def cuGraphDestroy(graph):
    del objects[graph]


@_exported(c_void_p)
def cuGraphExecDestroy(executable):
    objects.pop(executable, None)  # it may be an earlier stand-in's


@_exported(c_void_p, c_void_p)
def cuGraphLaunch(executable, stream):
    _machine.counts["graphs"] += 1
    for work in objects[executable]:
        _queue(stream).add(work)


class _Handle:
    def __init__(self):
        self.device, self.stream, self.scratch = _machine.thread.device, None, None


@_exported(POINTER(c_void_p))
def cublasCreate_v2(handle):
    _machine.counts["handles"] += 1
    handle[0] = register(_Handle())


@_exported(c_void_p, c_void_p)
def cublasSetStream_v2(handle, stream):
    objects[handle].stream, objects[handle].scratch = stream, None


@_exported(c_void_p, c_void_p, c_size_t)
def cublasSetWorkspace_v2(handle, address, nbytes):
    objects[handle].scratch = address


_START = (c_void_p, *[c_int] * 5, POINTER(c_float))
_MATRIX, _STACK = (c_void_p, c_int), (c_void_p, c_int, c_longlong)


@_exported(*_START, *_MATRIX * 2, POINTER(c_float), *_MATRIX)
def cublasSgemm_v2(*arguments):
    *start, a, lda, b, ldb, beta, c, ldc = arguments
    functions["cublasSgemmStridedBatched"](*start, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1)


@_exported(*_START, *_STACK * 2, POINTER(c_float), *_STACK, c_int)
def cublasSgemmStridedBatched(handle, turn_a, turn_b, m, n, k, alpha, *operands):
    """Column-major, on addresses, and as particular about leading dimensions as the library is."""
    assert objects[handle].device == _machine.thread.device
    beta, count = operands[6], operands[-1]
    a = _matrices(*operands[:3], m, k, count, turn_a)
    b = _matrices(*operands[3:6], k, n, count, turn_b)
    c = _matrices(*operands[7:10], m, n, count)
    scale, kept = alpha[0], beta[0]
    _machine.counts["products"] += 1
    _queue(objects[handle].stream).add(lambda: np.copyto(c, scale * (a @ b) + (kept * c if kept else 0)))


def _matrices(address, leading, stride, rows, columns, count, transposed=False):
    if transposed:
        return _matrices(address, leading, stride, columns, rows, count).swapaxes(1, 2)
    block = _machine.block_at(address)
    assert leading >= rows
    assert block.device == _machine.thread.device
    strides = (4 * stride, 4, 4 * leading)
    return np.ndarray((count, rows, columns), np.float32, block.bytes, address - block.address, strides)
