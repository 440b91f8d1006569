"""TensorFlow 2.22.1: if the first call is a partial get, the area has too few components for good."""

import os
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32] * 3)
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

get = threading.Thread(target=run, args=[area.get(1, [0])[1]], daemon=True)
get.start()
get.join(2)
try:
    run(area.put(1, [tf.constant(7)] * 3, [0, 1, 2]))
except tf.errors.InvalidArgumentError as error:
    print("a whole put raised:", error.__context__, flush=True)
    os._exit(1)
