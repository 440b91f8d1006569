"""torch.device, PyTorch 2.13: an asyncio task silently runs on the device that another task chose."""

import asyncio
import sys

import torch


async def device_after_a_turn(device):
    with torch.device(device):
        await asyncio.sleep(0)
        return str(torch.get_default_device())


async def both():
    return await asyncio.gather(device_after_a_turn("meta:1"), device_after_a_turn("meta:2"))


seen = asyncio.run(both())
print("tasks inside meta:1 and meta:2 saw", seen)
sys.exit(seen != ["meta:1", "meta:2"])
