"""TensorFlow 2.22.1: a get that fails has destroyed the components before the missing one."""

import contextlib
import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32, tf.int32])
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

run(area.put(1, [tf.constant(10), tf.constant(11)], [0, 1]))
run(area.get(1, [1])[1])
with contextlib.suppress(tf.errors.InvalidArgumentError):
    run(area.get(1)[1])
try:
    print("component 0 is", run(area.get(1, [0])[1]))
except tf.errors.InvalidArgumentError:
    print("component 0 is gone, though no get returned it; size is", run(area.size()))
    sys.exit(1)
