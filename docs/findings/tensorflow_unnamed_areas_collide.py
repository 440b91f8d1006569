"""TensorFlow 2.22.1: unnamed areas built in two `tf.function`s are one and the same."""

import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea


@tf.function
def put_into_one():
    MapStagingArea([tf.int32]).put(1, [tf.constant(7)], [0])


@tf.function
def size_of_another():
    return MapStagingArea([tf.int32]).size()


put_into_one()
size = int(size_of_another())
print("a new area has size", size)
sys.exit(size != 0)
