"""What callers store and reduce into, checked: an array of any library, or a list of them joined end to end."""

import math
import numbers
from typing import Any

import numpy as np

from .. import _cuda
from .._device import CPU
from .plan import Plan


def _is_array(value: object) -> bool:
    return not np.isscalar(value) and (hasattr(value, "__dlpack__") or hasattr(value, "__array__"))


def _listed(value: Any) -> Any:
    """A list of plain numbers is one array."""
    return value if isinstance(value, list | tuple) and any(map(_is_array, value)) else [value]


def sources(value: Any, plan: Plan, label: str) -> list[Any]:
    arrays = []
    for each in _listed(value):
        array = (_cuda.to_host if plan.device == CPU else _cuda.as_array)(each, label)
        arrays.append(array := array if _cuda.on_gpu(array) else np.asarray(array))
        if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
            raise TypeError(f"{label} stores real numbers, not {array.dtype}")
    return arrays


def targets(out: Any, plan: Plan, label: str) -> list[Any]:
    """Flat views of the caller's memory."""
    arrays = [_target(each, plan, label) for each in _listed(out)]
    if (size := sum(map(len, arrays))) > plan.size:
        raise ValueError(f"out has {size} elements, but {label} has only {plan.size}")
    return arrays


def _target(out: Any, plan: Plan, label: str) -> Any:
    array = _cuda.as_array(out, label)
    if _cuda.on_gpu(array):
        if plan.device == CPU:
            raise TypeError(f"out is on a GPU, so {label} cannot write to it")
        if array.device.id != plan.device.index:
            raise ValueError(f"out is on cuda:{array.device.id}, so {label} cannot write to it")
    elif not isinstance(array, np.ndarray):
        raise TypeError(f"out must be an array, or a list of arrays, not {type(out).__name__}")
    elif not array.flags.writeable or (array is not out and array.flags.owndata):  # the second is a copy
        raise ValueError("out must be writable")
    if array.dtype != plan.dtype and array.dtype != plan.sum_dtype:
        wanted = " or ".join(dict.fromkeys([plan.dtype.name, plan.sum_dtype.name]))
        raise TypeError(f"out must be an array of {wanted}, not {array.dtype}")
    if not (array.ndim == 1 or array.flags.c_contiguous):
        raise ValueError("out must be either flat or C-contiguous")
    return array if array.ndim == 1 else array.reshape(-1)


def checked_weight(weight: Any, plan: Plan) -> float:
    if not isinstance(weight, numbers.Real):
        raise TypeError(f"weight must be a number, not {weight!r}")
    if not math.isfinite(weight):
        raise ValueError(f"weight must be finite, not {weight}")
    if not plan.averages and abs(float(weight)) > float(np.finfo(plan.sum_dtype).max):
        raise ValueError(f"weight must fit in {plan.sum_dtype}, unlike {weight}")
    if weight < 0 and plan.averages:
        raise ValueError(f"the weight in an average must be 0 or more, not {weight}")
    return float(weight)
