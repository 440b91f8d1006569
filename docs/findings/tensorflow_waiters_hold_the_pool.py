"""TensorFlow 2.22.1: each waiting call holds a thread of the session's pool, so a few of them stop all other calls."""

import os
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32])
session = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2, use_per_session_threads=True))
for operation in (area.get(1)[1], area.get(2)[1], area.size()):
    call = threading.Thread(target=session.run, args=[operation], daemon=True)
    call.start()
    call.join(2)
print("behind two waiting gets, size()", "hangs" if call.is_alive() else "returns", flush=True)
os._exit(call.is_alive())
