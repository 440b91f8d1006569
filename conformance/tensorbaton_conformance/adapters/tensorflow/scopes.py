"""`tf.name_scope` and `tf.device`, in eager mode."""

from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context


def name_scope(prefix: str, reset: bool = False) -> Any:
    """TensorFlow starts again from a prefix that ends in a slash, or is empty."""
    return tf.name_scope(prefix + "/" if reset and prefix else prefix)


def current_name_scope() -> str:
    scope: str = tf.get_current_name_scope()
    return scope and scope + "/"


def tensorflow_device(device: str) -> str:
    kind, _, index = device.partition(":")
    return f"/device:{'GPU' if kind == 'cuda' else 'CPU'}:{index or 0}"


def device_scope(device: str) -> Any:
    return tf.device(tensorflow_device(device))


def current_device() -> str | None:
    """Read from the eager context: a new tensor would show only devices that the machine has."""
    spec = context.context().device_spec
    return {"GPU": f"cuda:{spec.device_index}", "CPU": "cpu"}.get(spec.device_type)
