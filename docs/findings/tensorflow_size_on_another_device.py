"""TensorFlow 2.22.1: `size` built outside the area's device scope reads another, empty area."""

import sys

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
with tf.device("/cpu:1"):
    area = MapStagingArea([tf.int32])
    put = area.put(1, [tf.constant(7)], [0])
with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
    session.run(put)
    size = int(session.run(area.size()))
print("after one put the size is", size)
sys.exit(size != 1)
