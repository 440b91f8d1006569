"""Caffe2 1.10.2: a scope accepts a generator or coroutine to decorate, and does not cover its body."""

import asyncio
import sys

from caffe2.python import scope


@scope.NameScope("a")
def generator():
    yield scope.CurrentNameScope()


@scope.NameScope("a")
async def coroutine():
    return scope.CurrentNameScope()


seen = [next(generator()), asyncio.run(coroutine())]
print("the generator and the coroutine, both decorated with 'a', ran in", seen)
sys.exit(seen != ["a/", "a/"])
