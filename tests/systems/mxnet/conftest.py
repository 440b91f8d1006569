"""Imports MXNet first, since it uses names that NumPy and Python deprecate and warnings are errors here."""

import importlib
import warnings

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    importlib.import_module("mxnet")
