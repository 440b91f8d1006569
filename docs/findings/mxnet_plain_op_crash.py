"""MXNet 1.9.1: a plain cached op, which is what a hybridized Gluon block runs, crashes when threads share it.

The op plans memory on its shared graph while other calls read that plan. MXNet does not promise otherwise, but
nothing refuses the second thread. Each try runs in a child process.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def share_one_op():
    import mxnet as mx

    symbol = mx.sym.var("data")
    for _ in range(32):
        symbol = mx.sym.relu(symbol) + 1
    op, end = mx.nd.CachedOp(symbol), time.monotonic() + 3

    def call(size):
        while time.monotonic() < end:
            assert (op(mx.nd.zeros((size, 8))).asnumpy() == 32).all()

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(call, range(1, 21)))


if sys.argv[1:] == ["child"]:
    share_one_op()
    sys.exit(0)
for attempt in range(1, 9):
    try:
        child = subprocess.run(
            [sys.executable, __file__, "child"], capture_output=True, text=True, timeout=30
        )
    except subprocess.TimeoutExpired:
        print(f"try {attempt} hung")
        sys.exit(1)
    signs = ("Segmentation fault", "MXNetError", "AssertionError")
    if child.returncode < 0 or any(sign in child.stderr for sign in signs):
        print(f"try {attempt} ended with status {child.returncode}:\n{child.stderr.strip()[-500:]}")
        sys.exit(1)
    child.check_returncode()
print("20 threads shared a plain cached op without harm")
