"""`MapStagingArea` in a graph and session of its own.

This only translates: it builds each operation when first used, sorts indices as TensorFlow demands, and
maps its errors to Python's. It copies nothing and checks nothing that TensorFlow does not.
"""

import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

from .scopes import current_name_scope, tensorflow_device

Indices = Sequence[int | str] | None

# Operations run on the calling thread. In a pool, as many waiting calls as cores would stop all others.
_CONFIG = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1)


class StagingMap:
    def __init__(
        self,
        dtypes: Sequence[str],
        shapes: Sequence[Sequence[int | None]] | None = None,
        names: Sequence[str] | None = None,
        device: str = "cpu",
        name: str | None = None,
        **bounds_and_order: int,
    ) -> None:
        self.name, self.device = current_name_scope() + (name or "MapStagingArea"), device
        self._dtypes, self._names = dtypes, names
        self._graph = tf.Graph()
        self._lock = threading.Lock()  # guards the graph and the operations built in it
        self._operations: dict[Hashable, tuple[list[Any], Any]] = {}
        with self._graph.as_default(), tf.device(tensorflow_device(device)):
            types = [tf.as_dtype(dtype) for dtype in dtypes]
            self._area = MapStagingArea(types, shapes, names, shared_name=self.name, **bounds_and_order)
        self._session = tf.compat.v1.Session(graph=self._graph, config=_CONFIG)

    def put(
        self,
        key: int,
        values: Sequence[Any] | Mapping[str, Any],
        indices: Indices = None,
        timeout: float | None = None,
    ) -> None:
        if isinstance(values, Mapping):
            indices, values = list(values), list(values.values())
        given = dict(zip(self._positions(indices), values, strict=True))
        positions = sorted(given)
        # A feed is cast in silence, so each placeholder takes the dtype of its value.
        dtypes = [np.asarray(given[at]).dtype for at in positions]

        def build(key: Any, *tensors: Any) -> Any:
            if self._names:
                return self._area.put(key, dict(zip(self._labels(positions), tensors, strict=True)))
            return self._area.put(key, list(tensors), positions)

        feeds = [key, *(given[at] for at in positions)]
        self._run(("put", *positions), build, ["int64", *dtypes], feeds, timeout)

    def get(self, key: int | None = None, indices: Indices = None, timeout: float | None = None) -> Any:
        positions = self._positions(indices)
        keys = [] if key is None else [key]

        def build(*key: Any) -> Any:
            return self._area.get(*key, indices=self._labels(sorted(positions)))

        found, values = self._run(("get", *sorted(positions)), build, ["int64"] * len(keys), keys, timeout)
        return int(found), self._as_asked(values, positions)

    def peek(self, key: int, indices: Indices = None, timeout: float | None = None) -> Any:
        positions = self._positions(indices)

        def build(key: Any) -> Any:
            return self._area.peek(key, indices=self._labels(sorted(positions)))

        return self._as_asked(
            self._run(("peek", *sorted(positions)), build, ["int64"], [key], timeout), positions
        )

    def size(self) -> int:
        return int(self._run("size", self._area.size))

    def incomplete_size(self) -> int:
        return int(self._run("incomplete_size", self._area.incomplete_size))

    def clear(self) -> None:
        self._run("clear", self._area.clear)

    def _positions(self, indices: Indices) -> list[int]:
        if indices is None:
            return list(range(len(self._dtypes)))
        return [list(self._names or ()).index(one) if isinstance(one, str) else one for one in indices]

    def _labels(self, positions: list[int]) -> list[Any]:
        return [self._names[at] for at in positions] if self._names else positions

    def _as_asked(self, values: Any, positions: list[int]) -> Any:
        return values if self._names else [values[sorted(positions).index(at)] for at in positions]

    def _run(
        self,
        name: Hashable,
        build: Callable[..., Any],
        dtypes: Sequence[Any] = (),
        feeds: Sequence[Any] = (),
        timeout: float | None = None,
    ) -> Any:
        with self._lock:
            if (name, *dtypes) not in self._operations:
                with self._graph.as_default(), tf.device(tensorflow_device(self.device)):
                    holders = [tf.compat.v1.placeholder(tf.as_dtype(dtype)) for dtype in dtypes]
                    self._operations[name, *dtypes] = holders, build(*holders)
            holders, operation = self._operations[name, *dtypes]
        milliseconds = 0 if timeout is None else max(1, math.ceil(1000 * timeout))
        options = tf.compat.v1.RunOptions(timeout_in_ms=milliseconds)
        try:
            return self._session.run(operation, dict(zip(holders, feeds, strict=True)), options)
        except (tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError) as error:
            raise ValueError(_cause(error)) from error
        except tf.errors.DeadlineExceededError as error:
            raise TimeoutError(_cause(error)) from error


def _cause(error: Any) -> str:
    """The kernel's own words, without the stack that the session wraps around them."""
    return str(error.__context__ or error).splitlines()[0]
