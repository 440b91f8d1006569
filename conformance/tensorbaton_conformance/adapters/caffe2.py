"""Caffe2's name and device scopes, as last shipped in a working state in torch 1.10.2.

Its Python package is all that this needs; `tests/systems/caffe2/fetch.py` installs that much.
"""

from contextlib import AbstractContextManager
from typing import Any

from caffe2.proto import caffe2_pb2
from caffe2.python import scope

__version__ = "1.10.2"
CAPABILITIES = {
    "scopes.reset",
    "scopes.decorator",
    "scopes.resumed_bodies",
    "scopes.out_of_order",
}

name_scope = scope.NameScope
current_name_scope = scope.CurrentNameScope


def device_scope(device: str) -> AbstractContextManager[Any]:
    kind, _, index = device.partition(":")
    option = caffe2_pb2.DeviceOption(device_type=getattr(caffe2_pb2, kind.upper()), device_id=int(index or 0))
    entered: AbstractContextManager[Any] = scope.DeviceScope(option)
    return entered


def current_device() -> str | None:
    option = scope.CurrentDeviceScope()
    if option is None:
        return None
    return "cpu" if option.device_type == caffe2_pb2.CPU else f"cuda:{option.device_id}"
