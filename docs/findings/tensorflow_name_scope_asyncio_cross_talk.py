"""TensorFlow 2.22.1: asyncio tasks on one thread share one name scope."""

import asyncio
import sys

import tensorflow as tf


async def inside(name):
    with tf.name_scope(name):
        await asyncio.sleep(0)
        return tf.get_current_name_scope()


async def main():
    return await asyncio.gather(inside("a"), inside("b"))


seen = asyncio.run(main())
print("tasks in scopes 'a' and 'b' saw", seen)
sys.exit(seen != ["a", "b"])
