"""How a storage's memory travels to another process: by reference, for a handle and for any array on it."""

import contextlib
import errno
import functools
import importlib.machinery
import os
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import numpy as np

from . import folder, mappings, process, senders
from .gpu import GpuMapping
from .mappings import Mapping

Reducer = Callable[[Any], Any]


class Reference(NamedTuple):
    path: str
    status: os.stat_result
    ticket: str | None
    nbytes: int

    @classmethod
    def to(cls, mapping: Mapping) -> "Reference":
        _require_same_file(os.lstat(mapping.path), mapping.status, mapping.path)
        if isinstance(mapping, GpuMapping):
            mapping.finish_writes()
        ticket = (
            folder.issue_ticket(mapping.path, process.sponsor(), senders.pipe_in_use())
            if mapping.holds
            else None
        )
        return cls(mapping.path, mapping.status, ticket, mapping.nbytes)

    def open(self) -> Mapping:
        # A message that is read a second time has no ticket any more, and relies on the first reader's hold.
        with folder.held(self.path) as (descriptor, status):
            _require_same_file(status, self.status, self.path)
            if self.ticket is not None:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self.ticket)
                if folder.is_deed(status):
                    return GpuMapping(descriptor, self.path)
            if status.st_size < self.nbytes:
                raise ValueError(
                    f"{self.path!r} has been cut from {self.nbytes} bytes to {status.st_size} since it was sent"
                )
            return Mapping(descriptor, self.path, self.nbytes, holds=self.ticket is not None)


def _require_same_file(found: os.stat_result, expected: os.stat_result, path: str) -> None:
    if not os.path.samestat(found, expected):
        raise FileNotFoundError(errno.ENOENT, "the storage was removed, and another file has its name", path)


def _send_array(otherwise: Reducer | None, array: Any) -> Any:
    """Any array in the process comes this way, and one that is on no storage goes on as it would have."""
    mapping: Any
    if isinstance(array, np.ndarray):
        mapping, address = array, array.ctypes.data
        while mapping is not None and not isinstance(mapping, Mapping):
            mapping = getattr(mapping, "obj" if isinstance(mapping, memoryview) else "base", None)
    else:
        address = array.data.ptr
        mapping = next((each for each in mappings.live() if each.has_device_address(address)), None)
    if mapping is None or not mapping.shared or not array.size:
        return otherwise(array) if otherwise else array.__reduce__()
    layout = array.shape, array.dtype, address - mapping.start, array.strides
    return _receive_array, (Reference.to(mapping), *layout, getattr(array.flags, "writeable", True))


def _receive_array(
    reference: Reference, shape: Any, dtype: Any, offset: int, strides: Any, writable: bool
) -> Any:
    register_arrays(np.ndarray)
    mapping = reference.open()
    if isinstance(mapping, GpuMapping):
        array = mapping.array(shape, dtype, offset, strides)
        register_arrays(array.__class__)
        return array
    array = np.ndarray(shape, dtype, np.asarray(mapping), offset, strides)
    array.flags.writeable = writable
    return array


@functools.cache
def register_arrays(kind: Any) -> None:
    """Called once there is a storage, so that a program without any keeps multiprocessing as it is."""
    otherwise = ForkingPickler._extra_reducers.get(kind)  # type: ignore[attr-defined]
    ForkingPickler.register(kind, functools.partial(_send_array, otherwise))


def _teach_joblib() -> None:
    """It has picklers of its own, with no way to add to them for good."""
    for module in filter(None, map(sys.modules.get, ("joblib.executor", "joblib.pool"))):
        vars(module)["get_memmapping_reducers"] = functools.partial(
            _with_ours, module.get_memmapping_reducers
        )


def _with_ours(get_reducers: Callable[..., Any], *args: Any, **options: Any) -> Any:
    both_ways = get_reducers(*args, **options)
    registered = ForkingPickler._extra_reducers.copy()  # type: ignore[attr-defined]
    ours = {kind: reduce for kind, reduce in registered.items() if reduce.__module__.startswith(__package__)}
    for reducers in both_ways:
        reducers.update(ours)
        reducers[np.ndarray] = functools.partial(_send_array, reducers.get(np.ndarray))
    return both_ways


class _AfterJoblibLoads:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: object = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == "joblib" else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_teach(module: Any) -> None:
                load(module)
                _teach_joblib()

            spec.loader.exec_module = load_and_teach
        return spec


_teach_joblib()
sys.meta_path.insert(0, _AfterJoblibLoads)
