"""TensorFlow 2.22.1: only a put's last component is charged, so the limit leaks and later puts hang."""

import os
import sys
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.uint8, tf.uint8], memory_limit=100)
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

try:
    run(area.put(1, [tf.zeros(1000, tf.uint8), tf.zeros(1, tf.uint8)], [0, 1]))
except tf.errors.ResourceExhaustedError:
    sys.exit(0)
print("a limit of 100 bytes admitted 1,001")
run(area.get(1)[1])
small = threading.Thread(target=run, args=[area.put(2, [tf.zeros(1, tf.uint8)] * 2, [0, 1])], daemon=True)
small.start()
small.join(3)
print("a put of 2 bytes into the empty area", "hangs" if small.is_alive() else "returns", flush=True)
os._exit(small.is_alive())
