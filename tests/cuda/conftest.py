import gc
import sys

import pytest

import stand_in
from tensorbaton._cuda import device, launches


def cupy_modules():
    return [name for name in sys.modules if name.partition(".")[0] == "cupy"]


@pytest.fixture
def cupy(monkeypatch):
    """A fresh stand-in, which is what `import cupy` gives during the test."""
    for name in cupy_modules():
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.syspath_prepend(stand_in.FOLDER)
    monkeypatch.setattr(device, "_gpus", {})
    monkeypatch.setattr(launches, "_idle", {})
    import cupy

    assert cupy.__version__ == "0+stand.in"
    yield cupy
    gc.collect(1)
    cupy._native.unload()
    for name in cupy_modules():
        del sys.modules[name]


@pytest.fixture
def counts(cupy):
    """How many launches, products, graphs, uploads, downloads and waits there have been."""
    return cupy._machine.counts


@pytest.fixture
def foreign(cupy):
    class Foreign:
        """Another library's array, which offers DLPack alone and works on a stream of its own."""

        def __init__(self, values):
            self.stream = cupy.cuda.Stream(non_blocking=True)
            with self.stream:
                self.array = cupy.asarray(values)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

        def __dlpack__(self, **keywords):
            with self.stream:
                return self.array.__dlpack__(**keywords)

        def overwrite(self):
            with self.stream:
                self.array.fill(-1)
            self.stream.synchronize()

    return Foreign
