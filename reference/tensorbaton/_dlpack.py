"""Host arrays through DLPack, bfloat16 among them, which NumPy alone refuses."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

_UNSIGNED, _BFLOAT = 1, 4  # DLPack's codes
# By a capsule's name, where in its struct the code of the dtype lies.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def bfloat16() -> np.dtype[Any]:
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


class _Relabelled:
    """Offers bfloat16 elements as integers of their size."""

    def __init__(self, value: Any) -> None:
        self._value, self.__dlpack_device__ = value, value.__dlpack_device__
        self.was_bfloat = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._value.__dlpack__(**options)
        name = _name_of(capsule)
        code = ctypes.c_uint8.from_address(_address_in(capsule, name) + _CODE_OFFSETS[name])
        if code.value == _BFLOAT:
            code.value, self.was_bfloat = _UNSIGNED, True
        return capsule


def host_view(value: Any) -> NDArray[Any]:
    array = np.from_dlpack(relabelled := _Relabelled(value))
    return array.view(bfloat16()) if relabelled.was_bfloat else array
