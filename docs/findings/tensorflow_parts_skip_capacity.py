"""TensorFlow 2.22.1: an entry that is completed in parts skips the capacity check."""

import os
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32, tf.int32], capacity=1)
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

halves = [area.put(key, [tf.constant(key)], [part]) for key in range(5) for part in (0, 1)]
producer = threading.Thread(target=lambda: [run(half) for half in halves], daemon=True)
producer.start()
producer.join(10)
size = int(run(area.size()))
print(f"an area of capacity 1 holds {size} entries", flush=True)
os._exit(size > 1)
