"""TensorFlow 2.22.1: an array whose address is a multiple of 64 is stored without a copy, unlike any other."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.uint8])
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

value, pool, changed = tf.placeholder(tf.uint8), np.zeros(512, np.uint8), []
for misalignment in (1, 0):
    array = pool[-pool.ctypes.data % 64 + misalignment :][:256]
    array[:] = 1
    run(area.put(1, [value], [0]), {value: array})
    array[:] = 2
    changed.append(bool(run(area.get(1)[1])[0][0] == 2))
print("writing to the array changed the entry: unaligned {}, aligned {}".format(*changed))
sys.exit(any(changed))
