"""Raw kernels: the real source, compiled for the host. Threads run one by one, last first, so a kernel
can use neither shared memory nor barriers."""

import ctypes
import re
import types

import numpy as np

from . import _machine, _native, cuda
from ._arrays import _raw, ndarray

_UNARY = "sqrtf expf expm1f logf log1pf tanhf sinf cosf floorf ceilf fabsf"
_BEFORE = f"""
#define __global__
#define __device__
#define __forceinline__ inline
extern "C" float {", ".join(f"{name}(float)" for name in _UNARY.split())}, powf(float, float);
static float __fmul_rn(float a, float b) {{ return a * b; }}
static double __dmul_rn(double a, double b) {{ return a * b; }}
typedef _Float16 __half;
struct __nv_bfloat16 {{
    unsigned short bits;
    __nv_bfloat16(float x) {{
        unsigned u = __builtin_bit_cast(unsigned, x);
        bits = x != x ? 0x7FFF : (u + 0x7FFF + (u >> 16 & 1)) >> 16;
    }}
    operator float() const {{ return __builtin_bit_cast(float, (unsigned)bits << 16); }}
}};
static struct {{ unsigned x, y, z; }} threadIdx, blockIdx, blockDim, gridDim;
"""
_AFTER = """
template <unsigned long... I> struct Indices {};
template <class... T, unsigned long... I> static void each(void (*f)(T...), void** a, Indices<I...>) {
    for (blockIdx.x = gridDim.x; blockIdx.x--;)
        for (threadIdx.x = blockDim.x; threadIdx.x--;) f(*(T*)a[I]...);
}
template <class... T> static void all(void (*f)(T...), void** a) {
    each(f, a, Indices<__integer_pack(sizeof...(T))...>());
}
template <class... T> static int sizes(void (*)(T...), int* out) {
    ((*out++ = sizeof(T)), ...);
    return sizeof...(T);
}
extern "C" int argument_sizes(int* out) { return sizes(KERNEL, out); }
extern "C" void launch(unsigned blocks, unsigned threads, void** arguments) {
    gridDim.x = blocks;
    blockDim.x = threads;
    all(KERNEL, arguments);
}
"""


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name, self._library = code, name, None

    def compile(self):
        _machine.start()
        path = _native.compiled(
            _BEFORE
            + re.sub("#include <cuda_(fp|bf)16.h>", "", self.code)
            + _AFTER.replace("KERNEL", self.name)
        )
        library, sizes = ctypes.CDLL(path), (ctypes.c_int * 512)()
        getattr(library, self.name)  # CuPy finds only a kernel that is extern "C"
        self._sizes = sizes[: library.argument_sizes(sizes)]
        self._library = library

    @property
    def kernel(self):
        self.compile()
        return types.SimpleNamespace(ptr=_native.register(self))

    def __call__(self, grid, block, args):
        if self._library is None:
            self.compile()
        held = [_raw(argument) for argument in args if isinstance(argument, ndarray)]
        self._launch(*grid, *block, list(map(_by_value, args)), _machine.current_queue(), held)

    def _launch(self, blocks, threads, values, queue, held=()):
        if [len(value) for value in values] != self._sizes or sum(self._sizes) > 4096 or threads > 1024:
            raise TypeError(f"{self.name} takes arguments of {self._sizes} bytes, and at most 4096 in all")

        def run(held=held):
            pointers = (ctypes.c_char_p * len(values))(*values)
            self._library.launch(blocks, threads, pointers)

        _machine.counts["launches"] += 1
        queue.add(run)


def _by_value(argument):
    if isinstance(argument, ndarray):
        argument = argument.data
    if isinstance(argument, cuda.MemoryPointer):
        argument = argument.ptr
    if np.size(argument) != 1:
        raise TypeError("Only numpy.ndarrays of size one can be passed by value.")
    return np.asarray(0 if argument is None else argument).tobytes()
