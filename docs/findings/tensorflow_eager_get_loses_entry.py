"""TensorFlow 2.22.1: in eager mode a get removes its entry and then raises AttributeError."""

import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

area = MapStagingArea([tf.int32])
area.put(1, [tf.constant(7)], [0])
try:
    print("the get returned", area.get(1))
except AttributeError as error:
    print(f"the get raised {error!r}, and the size is {int(area.size())}")
    sys.exit(1)
