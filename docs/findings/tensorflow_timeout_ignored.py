"""TensorFlow 2.22.1: a waiting get outlasts its deadline."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.int32])
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

with ThreadPoolExecutor() as pool:
    get = pool.submit(run, area.get(1)[1], options=tf.RunOptions(timeout_in_ms=200))
    late = not wait([get], timeout=3).done
    run(area.put(1, [tf.constant(7)], [0]))
print("after 3 s, a get with a deadline of 0.2 s", "was still waiting" if late else "had ended")
sys.exit(late)
