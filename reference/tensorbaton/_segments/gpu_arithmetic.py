"""The sum of a reduce as a kernel. It rounds where the host's arithmetic does, and so gives the same bits."""

import functools
import struct
from typing import Any

import numpy as np

from .._cuda import DeviceArray, Gpu
from .._cuda.launches import Kernel
from .arithmetic import Sum

_MOST_INPUTS = 16  # of one launch
_TYPES = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}
_HEADERS = {"float16": "#include <cuda_fp16.h>", "bfloat16": "#include <cuda_bf16.h>"}
_JOB = struct.Struct(f"3q{1 + _MOST_INPUTS}d{2 + _MOST_INPUTS}P")


@functools.cache
def combine_source(given: np.dtype[Any], result: np.dtype[Any]) -> str:
    # The multiplication is spelt out so that the compiler does not fuse it with the addition.
    number, times = ("double", "__dmul_rn") if given == np.float64 else ("float", "__fmul_rn")
    return f"""{_HEADERS.get(given.name, "")}
struct Job {{
    long long count, step, size;
    double divisor, factors[{_MOST_INPUTS}];
    {_TYPES[result.name]}* out;
    const {number}* so_far;
    const {_TYPES[given.name]}* inputs[{_MOST_INPUTS}];
}};

extern "C" __global__ void combine(const Job job) {{
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= job.size) return;
    {number} sum = job.so_far ? job.so_far[i] : job.count ? -0.0 : 0.0;
    #pragma unroll
    for (int k = 0; k < {_MOST_INPUTS}; k++)
        if (k < job.count) sum += {times}(job.inputs[k][i], job.factors[k]);
    job.out[i * job.step] = sum / ({number})job.divisor;
}}
"""


def queue_sum(gpu: Gpu, terms: Sum, out: DeviceArray, given: np.dtype[Any], sum_dtype: np.dtype[Any]) -> None:
    """On the current stream of the current GPU, which must be `gpu`. The inputs' dtype is `given`."""
    inputs, factors, divisor = terms
    factors = factors or [1.0] * len(inputs)
    stream, size, so_far = gpu.current_stream().ptr, len(out), 0
    spare: DeviceArray = gpu.empty(size, sum_dtype) if len(inputs) > _MOST_INPUTS else None
    for start in range(0, len(inputs) or 1, _MOST_INPUTS):
        stop = min(start + _MOST_INPUTS, len(inputs))
        target, over = (out, divisor) if stop == len(inputs) else (spare, 1)
        unused = [0] * (start + _MOST_INPUTS - stop)
        job = _JOB.pack(
            *(stop - start, target.strides[0] // target.itemsize, size, over, *factors[start:stop], *unused),
            *(target.data.ptr, so_far, *[each.data.ptr for each in inputs[start:stop]], *unused),
        )
        Kernel.of(gpu, combine_source(given, target.dtype), "combine", size, job).queue(stream)
        so_far = target.data.ptr
