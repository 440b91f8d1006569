"""torch.device, PyTorch 2.13: closing a generator inside another scope silently ends that scope instead."""

import sys

import torch


def loader():
    with torch.device("meta:1"):
        yield


batches = loader()
next(batches)
with torch.device("meta:2"):
    batches.close()
    seen = str(torch.get_default_device())
print("inside meta:2, with the generator closed, the device is", seen)
sys.exit(seen != "meta:2")
