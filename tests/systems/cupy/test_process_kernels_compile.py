import numpy as np
import pytest
from nvrtc import compile_for_sm_90

from tensorbaton._segments.gpu_segment import combine_source
from tensorbaton_conformance.gpu.device import BUSY_SOURCE

SOURCES = {name: combine_source(np.dtype(name)) for name in ("float32", "float64")} | {"busy": BUSY_SOURCE}


@pytest.mark.parametrize("name", SOURCES)
def test_nvrtc_compiles_it(name):
    assert compile_for_sm_90(SOURCES[name]).startswith(b"\x7fELF")
