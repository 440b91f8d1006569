"""MXNet 1.9.1: memory grows with every new image size that a convolution sees, and never levels off.

Its oneDNN back end keeps a primitive for each shape, with no bound unless MXNET_MKLDNN_CACHE_NUM is set.
"""

import itertools
import resource
import sys

import mxnet as mx

op = mx.nd.CachedOp(mx.sym.Convolution(mx.sym.var("data"), kernel=(2, 2), num_filter=10, no_bias=True))
weight = mx.nd.ones((10, 4, 2, 2))
peaks = []
for number, size in enumerate(itertools.product(range(72, 32, -1), range(60, 35, -1)), 1):
    op(mx.nd.ones((1, 4, *size)), weight).wait_to_read()
    if number % 250 == 0:
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
print(f"MiB after every 250 sizes, the largest first: {peaks}")
sys.exit(all(after - before > 8 for before, after in itertools.pairwise(peaks)))
