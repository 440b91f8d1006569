"""The real module is linked to cuBLAS, so the loader finds cuBLAS's functions through its file."""

from .. import _native

__file__ = _native.load()
