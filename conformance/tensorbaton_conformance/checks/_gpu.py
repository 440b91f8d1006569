"""What the checks that need a GPU share. They pass CuPy arrays to the implementation itself."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..gpu import gpu_named
from ..loading import load_implementation
from . import Trial, expect, expect_equal, shown

_TURNS = 25_000_000  # a tenth of a second on an H100


class Rig:
    def __init__(self, trial: Trial) -> None:
        self.impl: Any = load_implementation(trial.options.implementation)
        self.device = trial.options.device
        self._gpu = gpu_named(self.device)
        self.finish = self._gpu.finish
        self._kept: list[object] = []  # or the pool would hand out memory that queued work still uses

    @contextmanager
    def new_stream(self) -> Iterator[None]:
        """One that no other stream waits for."""
        self._kept.append(stream := self._gpu.new_stream())
        with stream:
            yield

    def upload(self, values: NDArray[Any]) -> Any:
        self._kept.append(array := self._gpu.upload(values))
        return array

    def hold_up(self) -> None:
        """Queue a long kernel on the current stream."""
        self._gpu.busy(_TURNS)

    def crowd_uploads(self) -> None:
        """Keep the engine that copies from the host busy for a while, on a stream of no one else's."""
        stream, host, device = self._crowd
        for _ in range(4):
            device.set(host, stream)

    @functools.cached_property
    def _crowd(self) -> tuple[Any, NDArray[Any], Any]:
        cupy, nbytes = self._gpu.use(), 2**26
        host = np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)
        return self._gpu.new_stream(), host, cupy.empty(nbytes, np.uint8)

    def copy(self, target: Any, source: Any) -> None:
        """Within the GPU, which is far quicker than an upload or a download."""
        self._gpu.cupy.copyto(self._own(target), self._own(source))

    def write_late(self, target: Any, values: NDArray[Any]) -> Any:
        """Queue the write behind a long kernel, so that whoever does not wait for the stream misses it."""
        source = self.upload(values)
        self.hold_up()
        self.copy(target, source)
        return target

    def late(self, values: NDArray[Any]) -> Any:
        """A device array that holds zeros until the current stream has run."""
        return self.write_late(self.upload(np.zeros_like(values)), values)

    def _own(self, array: Any) -> Any:
        place = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else None
        expect(
            place == (2, self._gpu.index), f"an array on {self.device}", f"{shown(type(array))} at {place}"
        )
        return self._gpu.adopt(array)

    def download(self, array: Any) -> NDArray[Any]:
        """Of an array that has to be on the GPU."""
        return self._gpu.download(self._own(array))

    def expect(self, array: Any, values: NDArray[Any], what: str) -> None:
        expect_equal(self.download(array), values, what)
