"""TensorFlow 2.22.1: a clear while a partial put waits kills the process with SIGSEGV."""

import multiprocessing
import resource
import sys
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea


def clear_under_a_waiting_put():
    with (
        tf.Graph().as_default(),
        tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)) as session,
    ):
        area = MapStagingArea([tf.uint8, tf.uint8], memory_limit=100)
        first, second = (area.put(1, [tf.zeros(60, tf.uint8)], [part]) for part in (0, 1))
        session.run(first)
        put = threading.Thread(target=session.run, args=[second])
        put.start()
        put.join(1.5)
        session.run(area.clear())
        put.join()


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
child = multiprocessing.get_context("fork").Process(target=clear_under_a_waiting_put, daemon=True)
child.start()
child.join(30)
print("the process ended with status", child.exitcode)
sys.exit((child.exitcode or 0) < 0)
