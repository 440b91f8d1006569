"""TensorFlow 2.22.1: a partial put that fails keeps the components before the clash, for good."""

import contextlib
import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32] * 3)
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

value = tf.constant(7)
run(area.put(1, [value, value], [1, 2]))
with contextlib.suppress(tf.errors.InvalidArgumentError):
    run(area.put(1, [value, value], [0, 1]))
with contextlib.suppress(tf.errors.InvalidArgumentError):
    run(area.put(1, [value], [0]))
stuck = int(run(area.incomplete_size()))
print(f"after a put of the one missing component, {stuck} entry is still incomplete")
sys.exit(stuck)
