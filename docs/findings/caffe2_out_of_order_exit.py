"""Caffe2 1.10.2: closing a generator inside another scope leaves the generator's prefix on for good."""

import sys

from caffe2.python import scope


def batches():
    with scope.NameScope("reader"):
        yield


generator = batches()
next(generator)
with scope.NameScope("model"):
    try:
        generator.close()
    except AssertionError as error:
        print("closing raised", repr(error))
print("with no scope open, the thread is in", repr(scope.CurrentNameScope()))
sys.exit(scope.CurrentNameScope() != "")
