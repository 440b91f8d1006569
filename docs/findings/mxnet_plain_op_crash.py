"""MXNet 1.9.1: a plain cached op, which is what a hybridized Gluon block runs, crashes when threads share it.

The op plans memory on its shared graph while other calls read that plan. MXNet does not promise otherwise, but
nothing refuses the second thread. It takes a second on two idle cores, and longer on busy ones.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def share_ops():
    import mxnet as mx

    symbol = mx.sym.var("data")
    for _ in range(32):
        symbol = mx.sym.relu(symbol) + 1

    def call(op, size):
        for _ in range(10):
            assert (op(mx.nd.zeros((size, 8))).asnumpy() == 32).all()

    call(mx.nd.CachedOp(symbol), 1)
    print("one thread is fine", flush=True)
    pool, end = ThreadPoolExecutor(20), time.monotonic() + 120
    while time.monotonic() < end:
        op = mx.nd.CachedOp(symbol)
        try:
            list(pool.map(call, [op] * 20, range(1, 21), timeout=30))
        except Exception as error:
            print(repr(error), file=sys.stderr, flush=True)
            os._exit(1)  # threads that hang cannot be joined


if sys.argv[1:] == ["child"]:
    share_ops()
    sys.exit(0)
try:
    child = subprocess.run([sys.executable, __file__, "child"], capture_output=True, text=True, timeout=170)
except subprocess.TimeoutExpired:
    print("the process with 20 threads hung")
    sys.exit(1)
if child.returncode and "fine" in child.stdout:
    print(f"with 20 threads the process ended with status {child.returncode}:\n{child.stderr.strip()[-500:]}")
    sys.exit(1)
child.check_returncode()
print("20 threads shared plain cached ops without harm")
