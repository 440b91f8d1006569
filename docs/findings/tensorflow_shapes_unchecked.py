"""TensorFlow 2.22.1: a declared shape is not checked when a put runs."""

import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32], shapes=[[]])
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

value = tf.placeholder(tf.int32)
try:
    run(area.put(1, [value], [0]), {value: [1, 2, 3, 4, 5]})
except tf.errors.InvalidArgumentError:
    sys.exit(0)
print("a scalar component returned", run(area.get(1)[1]))
sys.exit(1)
