"""The casts of mixed-precision graphs. Every array stays float32: a cast only rounds its values."""

import numpy as np

from ..._cached_op.backend import Array
from ..._cached_op.elementwise import round_to_bfloat16, round_to_float16
from ..._cached_op.planner import Planner, is_constant
from ..attributes import Attrs

_ROUNDINGS = {"float16": round_to_float16, "bfloat16": round_to_bfloat16}


def cast(plan: Planner, a: Attrs, x: Array) -> Array:
    if a.dtype == "float32":
        return x
    rounding = _ROUNDINGS[a.dtype]
    if not is_constant(x):
        return plan.apply(rounding, x)

    def rounded(weights: Array) -> Array:
        rounding(weights, out=(result := np.empty_like(weights)))
        return result

    return plan.prepared("rounded", rounded, x)


def widen(plan: Planner, a: Attrs, *arrays: Array) -> list[Array]:
    """`amp_multicast` casts its inputs to the widest of their types, which changes no value."""
    return list(arrays)
