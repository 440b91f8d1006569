"""The sum of a reduce as a kernel. It rounds where the host's arithmetic does, and so gives the same bits."""

import functools
import struct
from typing import Any

import numpy as np

from .._cuda import DeviceArray, Gpu
from .._cuda.launches import THREADS_PER_BLOCK, Kernel
from .arithmetic import Sum

_MOST_INPUTS = 16  # of one launch
_TYPES = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}
_HEADERS = {"float16": "#include <cuda_fp16.h>", "bfloat16": "#include <cuda_bf16.h>"}
_PER_THREAD = 4  # elements, so that several reads are under way at once
_JOBS = {
    size: struct.Struct(f"3q{2 + _MOST_INPUTS}P{2 + _MOST_INPUTS}{code}")
    for size, code in ((4, "f"), (8, "d"))
}


@functools.cache
def combine_source(given: np.dtype[Any], result: np.dtype[Any]) -> str:
    # The multiplication is spelt out so that the compiler does not fuse it with the addition.
    number, times = ("double", "__dmul_rn") if given == np.float64 else ("float", "__fmul_rn")
    return f"""{_HEADERS.get(given.name, "")}
struct Job {{
    long long count, step, size;
    {_TYPES[result.name]}* out;
    const {number}* so_far;
    const {_TYPES[given.name]}* inputs[{_MOST_INPUTS}];
    {number} divisor, nothing, factors[{_MOST_INPUTS}];
}};

extern "C" __global__ void combine(const Job job) {{
    const long long first = (long long)blockIdx.x * blockDim.x * {_PER_THREAD} + threadIdx.x;
    #define EACH for (long long n = 0, i = first; n < {_PER_THREAD}; n++, i += blockDim.x) if (i < job.size)
    {number} sums[{_PER_THREAD}];
    EACH sums[n] = job.so_far ? job.so_far[i] : job.nothing;
    #pragma unroll
    for (int k = 0; k < {_MOST_INPUTS}; k++) {{
        if (k == job.count) break;
        EACH sums[n] += {times}(job.inputs[k][i], job.factors[k]);
    }}
    EACH job.out[i * job.step] = sums[n] / job.divisor;
}}
"""


def queue_sum(
    gpu: Gpu, stream: int, terms: Sum, out: DeviceArray, given: np.dtype[Any], sum_dtype: np.dtype[Any]
) -> None:
    """`gpu` and `stream` must be current. The inputs' dtype is `given`."""
    inputs, factors, divisor = terms
    factors = factors or [1.0] * len(inputs)
    size, so_far = len(out), 0
    nothing = -0.0 if inputs else 0.0  # adding to minus zero changes no bit
    spare: DeviceArray = gpu.empty(size, sum_dtype) if len(inputs) > _MOST_INPUTS else None
    for start in range(0, len(inputs) or 1, _MOST_INPUTS):
        stop = min(start + _MOST_INPUTS, len(inputs))
        target, over = (out, divisor) if stop == len(inputs) else (spare, 1)
        unused = [0] * (start + _MOST_INPUTS - stop)
        job = _JOBS[sum_dtype.itemsize].pack(
            *(stop - start, target.strides[0] // target.itemsize, size),
            *(target.data.ptr, so_far, *[each.data.ptr for each in inputs[start:stop]], *unused),
            *(over, nothing, *factors[start:stop], *unused),
        )
        threads = -(-size // (_PER_THREAD * THREADS_PER_BLOCK)) * THREADS_PER_BLOCK
        Kernel.of(gpu, combine_source(given, target.dtype), "combine", threads, job).queue(stream)
        so_far = target.data.ptr
