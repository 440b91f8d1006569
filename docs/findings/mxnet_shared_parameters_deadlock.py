"""MXNet 1.9.1: thread-safe cached ops that share parameters deadlock when called from different threads.

BatchNorm declares both of its moving statistics as written, even at inference, and a push joins each variable's
queue separately. Two pushes can so queue in opposite orders, and each then waits for the other.
"""

import ctypes
import os
import threading
import time

import mxnet as mx
from mxnet.base import _LIB, check_call

symbol = mx.sym.var("data")
for _ in range(32):
    symbol = mx.sym.BatchNorm(symbol)
parameters = [mx.nd.ones(4) for _ in symbol.list_inputs()[1:]]
calls = [0] * 4


def call_for_ever(number):
    op = object.__new__(mx.nd.CachedOp)  # the Python class has no thread-safe switch
    op.handle, op.is_np_sym, op._monitor_callback = ctypes.c_void_p(), False, None
    with creation:
        check_call(_LIB.MXCreateCachedOpEX(symbol.handle, 0, None, None, ctypes.byref(op.handle), True))
    data = mx.nd.ones((1, 4, 4, 4))
    while True:
        op(data, *parameters).wait_to_read()
        calls[number] += 1


creation = threading.Lock()
threads = [threading.Thread(target=call_for_ever, args=(n,), daemon=True) for n in range(len(calls))]
for thread in threads:
    thread.start()
for _ in range(15):
    before, used = sum(calls), time.process_time()
    time.sleep(2)
    if sum(calls) == before and time.process_time() - used < 0.01 and all(t.is_alive() for t in threads):
        print(f"deadlock after {calls} calls: none ended in 2 s, and no CPU was used", flush=True)
        os._exit(1)
print(f"no deadlock in {calls} calls", flush=True)
os._exit(0)
