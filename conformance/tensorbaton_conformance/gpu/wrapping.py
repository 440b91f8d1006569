"""An implementation as checks see it under `--device cuda`: it is given the device, and its arrays read as NumPy's."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .device import Gpu, gpu_numbered, on_cpu

_TAKE_THE_DEVICE = {"StagingMap", "CachedOp", "create", "from_array", "add_segment"}
_MAKE_OBJECTS = {*_TAKE_THE_DEVICE, "attach", "join", "from_mpi", "clone"}
_CLASSES_OF_MAKERS = {"SharedStorage", "Group"}
_CUDA_MEMORY = (2, 13)  # DLPack's codes for plain and managed device memory


def on_device(implementation: Any, device: str) -> Any:
    """The implementation, made to put what it makes on that device."""
    return implementation if on_cpu(device) else OnDevice(implementation, device)


class OnDevice:
    """Wraps the module, and then every object that it makes."""

    def __init__(self, inner: Any, device: str) -> None:
        self._inner, self._device = inner, device

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._inner, name)
        if name in _CLASSES_OF_MAKERS:
            return OnDevice(value, self._device)
        return self._wrapped(name, value) if callable(value) else _readable(value)

    def _wrapped(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        device = self._device
        defaults = {"device": device} if name in _TAKE_THE_DEVICE else {}

        @functools.wraps(function, updated=())
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **defaults | kwargs)
            if name in _MAKE_OBJECTS:
                return OnDevice(result, device)
            if name == "storing":
                return _readable_in(result)
            if name == "submit":
                result.result = functools.partial(_readable_result, result.result)
            return _readable(result)

        return call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _readable(self._inner(*args, **kwargs))

    def __enter__(self) -> "OnDevice":
        return OnDevice(self._inner.__enter__(), self._device)

    def __exit__(self, *exception: object) -> Any:
        return self._inner.__exit__(*exception) if hasattr(self._inner, "__exit__") else None

    def __reduce__(self) -> tuple[Any, ...]:
        return OnDevice, (self._inner, self._device)


def _readable(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_readable, value))
    if type(value) is dict:
        return {key: _readable(each) for key, each in value.items()}
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack_device__"):
        return value
    kind, index = value.__dlpack_device__()
    return HostView(gpu_numbered(index), value) if kind in _CUDA_MEMORY else value


def _readable_result(result: Callable[..., Any], timeout: float | None = None) -> Any:
    return _readable(result(timeout))


@contextlib.contextmanager
def _readable_in(manager: contextlib.AbstractContextManager[Any]) -> Iterator[Any]:
    with manager as value:
        yield _readable(value)


class HostView(np.lib.mixins.NDArrayOperatorsMixin):
    """Reads and writes a device array at each use. A copy would hide results that change, and shared memory."""

    def __init__(self, gpu: Gpu, array: Any) -> None:
        self._gpu, self._array = gpu, (array := gpu.adopt(array))
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.size, self.nbytes = array.size, array.nbytes

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Checks ask `isinstance(result, np.ndarray)`."""
        return np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._gpu.download(self._array), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy must not take the address of a copy
            raise AttributeError(name)
        return getattr(self.__array__(), name)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        operands = (each.__array__() if type(each) is HostView else each for each in inputs)
        result = getattr(ufunc, method)(*operands, **options)
        if out is None:
            return result
        out[...] = result
        return out

    def __getitem__(self, index: Any) -> Any:
        return (
            HostView(self._gpu, self._array[index]) if isinstance(index, slice) else self.__array__()[index]
        )

    def __setitem__(self, index: Any, values: Any) -> None:
        target = self._array[index]  # checks write through basic indices only
        target[...] = self._gpu.upload(np.broadcast_to(np.asarray(values, self.dtype), target.shape))
        self._gpu.current_stream().synchronize()

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def __float__(self) -> float:
        return float(self.__array__())

    def __repr__(self) -> str:
        return repr(self.__array__())

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.__array__(),)
