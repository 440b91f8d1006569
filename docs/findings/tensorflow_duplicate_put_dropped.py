"""TensorFlow 2.22.1: a put of a key that is already there reports success and is dropped."""

import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.string])
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

run(area.put(1, [tf.constant("first")], [0]))
try:
    run(area.put(1, [tf.constant("second")], [0]))
except tf.errors.OpError:
    sys.exit(0)
taken, left = run(area.get(1)[1]), run(area.size())
print(f"both puts returned; a get gave {taken}, and {left} entries are left")
sys.exit(int(left == 0))
