"""Caffe2 1.10.2: a task runs in whatever scope its creator is in by then, not the one it was created in."""

import asyncio
import sys

from caffe2.python import scope


async def child():
    return scope.CurrentNameScope()


async def main():
    with scope.NameScope("created-in"):
        task = asyncio.create_task(child())
    with scope.NameScope("awaited-in"):
        return await task


seen = asyncio.run(main())
print("the task ran in", repr(seen))
sys.exit(seen != "created-in/")
