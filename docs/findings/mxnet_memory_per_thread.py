"""MXNet 1.9.1: each thread that calls a cached op leaves memory behind when it ends.

A server that starts a thread for each request grows without bound.
"""

import itertools
import resource
import sys
import threading

import mxnet as mx

op = mx.nd.CachedOp(mx.sym.Convolution(mx.sym.var("data"), kernel=(2, 2), num_filter=10, no_bias=True))
data, weight = mx.nd.ones((1, 4, 80, 80)), mx.nd.ones((10, 4, 2, 2))
peaks = []
for _ in range(4):
    for _ in range(50):
        thread = threading.Thread(target=lambda: op(data, weight).wait_to_read())
        thread.start()
        thread.join()
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
print(f"MiB after every 50 threads, one at a time: {peaks}")
sys.exit(all(after - before > 4 for before, after in itertools.pairwise(peaks)))
