import ml_dtypes
import numpy as np
import pytest
from nvrtc import compile_for_sm_90

from tensorbaton._segments.gpu_arithmetic import combine_source
from tensorbaton_conformance.gpu.device import BUSY_SOURCE

SHORT = [np.float16, ml_dtypes.bfloat16]
PAIRS = [(kind, kind) for kind in (np.float32, np.float64, *SHORT)] + [(kind, np.float32) for kind in SHORT]
SOURCES = {f"{a.__name__}-{b.__name__}": combine_source(np.dtype(a), np.dtype(b)) for a, b in PAIRS}
SOURCES["busy"] = BUSY_SOURCE


@pytest.mark.parametrize("name", SOURCES)
def test_nvrtc_compiles_it(name):
    assert compile_for_sm_90(SOURCES[name]).startswith(b"\x7fELF")
