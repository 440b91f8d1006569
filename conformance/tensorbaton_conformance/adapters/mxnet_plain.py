"""MXNet 1.9.1's plain cached op, which is what a hybridized Gluon block runs."""

from . import mxnet

__version__ = mxnet.__version__
CAPABILITIES = {"cached_op.static", "cached_op.clone"}


class CachedOp(mxnet.CachedOp):
    thread_safe = False
