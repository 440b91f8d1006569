"""Imports MXNet first, since it uses names that NumPy and Python deprecate and warnings are errors here."""

import importlib
import warnings
import zlib

import pytest

from tensorbaton._cached_op import blas, tuning

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    importlib.import_module("mxnet")


@pytest.fixture(autouse=True)
def _in_small_pieces(request, monkeypatch):
    """Every other test has all its steps cut for threads, however small, and runs the pieces backwards."""
    if zlib.crc32(request.node.name.encode()) % 2:
        monkeypatch.setattr(tuning, "pieces", lambda microseconds: 3)
        monkeypatch.setattr(blas, "side_by_side", lambda calls: blas.in_order(reversed(calls)))
