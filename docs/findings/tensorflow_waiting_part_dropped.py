"""TensorFlow 2.22.1: of two parts of a new key that both wait for memory, one is dropped."""

import sys
import threading

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.data_flow_ops import MapStagingArea

tf.disable_eager_execution()
area = MapStagingArea([tf.uint8, tf.uint8], memory_limit=100)
run = tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=-1)).run

for part in (0, 1):
    run(area.put(0, [tf.zeros(50, tf.uint8)], [part]))
puts = [threading.Thread(target=run, args=[area.put(1, [tf.zeros(10, tf.uint8)], [part])]) for part in (0, 1)]
for put in puts:
    put.start()
    put.join(1.5)
run(area.get(0)[1])
for put in puts:
    put.join()
complete, incomplete = run([area.size(), area.incomplete_size()])
print(f"both parts of key 1 were put: {complete} complete, {incomplete} incomplete")
sys.exit(int(complete != 1))
