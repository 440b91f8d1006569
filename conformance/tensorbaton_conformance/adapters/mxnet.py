"""MXNet 1.9.1: its thread-safe cached op and its dependency engine, through the C API."""

import copy
import ctypes
import itertools
import os
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy
from numpy.typing import NDArray

# Read once, when the library loads. Its default of one worker would never overlap two operations, and a
# forked child takes its count from the second variable.
os.environ.setdefault("MXNET_CPU_WORKER_NTHREADS", "4")
os.environ.setdefault("MXNET_MP_WORKER_NTHREADS", os.environ["MXNET_CPU_WORKER_NTHREADS"])

# `mxnet.numpy`, which is not used here, re-exports names that NumPy has since removed. Lending it placeholders
# lets MXNet be timed beside an implementation that runs on a current NumPy and its BLAS.
_REMOVED = """Inf NAN NINF NZERO NaN PINF PZERO alltrue bool in1d mirr msort npv pmt ppmt product pv rate round_
sometrue trapz"""
_lent = {name: lambda: None for name in _REMOVED.split() if name not in vars(numpy)}
vars(numpy).update(_lent)
try:
    import mxnet
    from mxnet.base import _LIB, c_handle_array, c_str_array, check_call
finally:
    for _name in _lent:  # and only those: NumPy has meanwhile gained submodules, such as `random`
        del vars(numpy)[_name]

__version__ = mxnet.__version__
CAPABILITIES = {"cached_op.static", "cached_op.clone", "engine.overlap", "engine.clean_exit"}


class CachedOp:
    thread_safe = True

    def __init__(
        self, graph: str, params: str, static_alloc: bool = False, static_shape: bool = False
    ) -> None:
        self._symbol = mxnet.sym.load(os.fspath(graph))
        self._inputs = self._symbol.list_inputs()
        saved = mxnet.nd.load(os.fspath(params))
        self._params = {name.removeprefix("arg:").removeprefix("aux:"): saved[name] for name in saved}
        self._flags = {
            "static_alloc": static_alloc,
            "static_shape": static_shape,
            "data_indices": [i for i, name in enumerate(self._inputs) if name not in self._params],
            "param_indices": [i for i, name in enumerate(self._inputs) if name in self._params],
        }
        self._op = self._create()

    def __call__(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        arrays = self._params | {name: mxnet.nd.array(x, dtype=x.dtype) for name, x in inputs.items()}
        outputs = self._op(*(arrays[name] for name in self._inputs))
        return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]

    def clone(self) -> Self:
        other = copy.copy(self)
        other._op = self._create()
        return other

    def _create(self) -> Any:
        # The Python class has no thread-safe switch, so it is given a handle made here.
        op = object.__new__(mxnet.nd.CachedOp)
        op.handle, op.is_np_sym, op._monitor_callback = ctypes.c_void_p(), False, None
        keys, values = c_str_array(list(self._flags)), c_str_array([str(v) for v in self._flags.values()])
        handle, thread_safe = ctypes.byref(op.handle), ctypes.c_bool(self.thread_safe)
        check_call(_LIB.MXCreateCachedOpEX(self._symbol.handle, len(keys), keys, values, handle, thread_safe))
        return op


_CPU_CONTEXT = (ctypes.c_int * 2)(1, 0)
_tickets = itertools.count(1)
_pushed: dict[int, Callable[[], object]] = {}


def _run(run_context: int, ticket: int) -> None:
    _pushed.pop(ticket)()


_callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_run)


class Engine:
    """The process's one engine, with arrays as its variables. The environment sets its number of workers."""

    def __init__(self, workers: int | None = None) -> None:
        pass

    def variable(self) -> Any:
        return mxnet.nd.empty(1)

    def push(self, fn: Callable[[], object], reads: Iterable[Any] = (), writes: Iterable[Any] = ()) -> None:
        # MXNet documents that its callers list each variable once.
        written = {id(variable): variable for variable in writes}
        read = {id(variable): variable for variable in reads if id(variable) not in written}
        ticket = next(_tickets)
        _pushed[ticket] = fn
        operation = (_callback, ctypes.c_void_p(ticket), None, _CPU_CONTEXT)
        variables = (c_handle_array(read.values()), len(read), c_handle_array(written.values()), len(written))
        check_call(_LIB.MXEnginePushSyncND(*operation, *variables, None, 0, b"tensorbaton"))

    def wait(self, variable: Any) -> None:
        variable.wait_to_read()

    def wait_all(self) -> None:
        mxnet.nd.waitall()
