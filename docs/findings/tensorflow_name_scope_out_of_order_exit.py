"""TensorFlow 2.22.1: name scopes that are left out of order leave the outer prefix on for good."""

import sys

import tensorflow as tf

outer, inner = tf.name_scope("outer"), tf.name_scope("inner")
outer.__enter__()
inner.__enter__()
outer.__exit__(None, None, None)
inner.__exit__(None, None, None)
print("with no scope open, the thread is in", repr(tf.get_current_name_scope()))
sys.exit(tf.get_current_name_scope() != "")
