"""Caffe2 1.10.2: EmptyNameScope and EmptyDeviceScope swallow whatever their block raises, Ctrl-C too."""

import sys

from caffe2.python import scope

swallowed = []
for empty_scope in (scope.EmptyNameScope, scope.EmptyDeviceScope):
    try:
        with empty_scope():
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        continue
    swallowed.append(empty_scope.__name__)
print("KeyboardInterrupt was swallowed by", swallowed)
sys.exit(bool(swallowed))
