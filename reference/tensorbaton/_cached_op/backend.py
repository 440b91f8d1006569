"""What touches the memory that a plan runs in. Plans are made with NumPy on the host whatever the device."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import tuning

_R = TypeVar("_R")
Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT = np.dtype(np.float32)
ALIGNMENT = 64  # the same in every workspace, so that vector loops round the same way


def quietly(function: Callable[..., _R], *args: object) -> _R:
    """Overflow gives infinity and no warning. NumPy's setting comes back whatever Ctrl-C does."""
    return contextvars.copy_context().run(_without_warnings, function, args)


def _without_warnings(function: Callable[..., _R], args: tuple[object, ...]) -> _R:
    with np.errstate(all="ignore"):
        return function(*args)


class Binding(NamedTuple):
    """A plan applied to one workspace."""

    plan: Any
    inputs: list[Array]
    calls: list[Callable[[], object]]
    outputs: list[Array]
    reused: bool = False


class Backend:
    """The host's."""

    small_workspace_bytes = tuning.SMALL_WORKSPACE_BYTES
    call: Callable[..., Callable[[], object]] = staticmethod(functools.partial)  # readies a step of a plan

    def constant(self, array: Array) -> Array:
        """This device's form of a read-only host array."""
        return array

    def allocate(self, nbytes: int) -> Array:
        memory = np.empty(nbytes + ALIGNMENT, np.uint8)
        return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]

    def view(self, memory: Array, offset: int, shape: Shape, strides: Shape) -> Array:
        return np.ndarray(shape, FLOAT, memory, offset, strides)

    def run(self, binding: Binding, arrays: Sequence[Array]) -> list[Array]:
        quietly(self._compute, binding, arrays)
        return list(map(self.read, binding.outputs))

    def _compute(self, binding: Binding, arrays: Sequence[Array]) -> None:
        for view, array in zip(binding.inputs, arrays, strict=True):
            view[...] = array
        for call in binding.calls:
            call()

    def for_reuse(self, binding: Binding) -> Binding:
        """The form of a binding that is quickest to run many times."""
        return binding._replace(reused=True)

    def read(self, view: Array) -> Array:
        return view.copy()

    def deferred(
        self, run: Callable[[list[Array]], list[Array]], arrays: list[Array]
    ) -> Callable[[], list[Array]]:
        """`run` on copies of `arrays` as they are now, for another thread to call."""
        return functools.partial(run, [array.copy() for array in arrays])
