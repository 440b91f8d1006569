"""Caffe2 1.10.2: asyncio tasks see each other's name scope, and the thread is left stuck in one."""

import asyncio
import sys

from caffe2.python import scope

seen = {}


async def task(name):
    with scope.NameScope(name):
        await asyncio.sleep(0)
        seen[name] = scope.CurrentNameScope()


async def main():
    return await asyncio.gather(task("a"), task("b"), return_exceptions=True)


print("the tasks ended with", asyncio.run(main()))
print("inside their scopes they saw", seen)
print("afterwards the thread is in", repr(scope.CurrentNameScope()))
sys.exit(seen != {"a": "a/", "b": "b/"})
