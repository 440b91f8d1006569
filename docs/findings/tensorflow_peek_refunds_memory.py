"""TensorFlow 2.22.1: a peek gives back the bytes that it leaves in place."""

import os
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.uint8], memory_limit=100)
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

steps = [
    step for key in range(10) for step in (area.put(key, [tf.zeros(100, tf.uint8)], [0]), area.peek(key))
]
worker = threading.Thread(target=lambda: [run(step) for step in steps], daemon=True)
worker.start()
worker.join(10)
held = 100 * int(run(area.size()))
print(f"{held} bytes are held under a limit of 100", flush=True)
os._exit(held > 100)
