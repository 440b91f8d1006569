"""torch.multiprocessing.Queue, PyTorch 2.13: a tensor cannot be taken once the process that put it has exited."""

import sys

import torch

context = torch.multiprocessing.get_context("fork")
queue = context.Queue()
producer = context.Process(target=queue.put, args=[torch.ones(3)])
producer.start()
producer.join()
try:
    print("got", queue.get(timeout=10))
except OSError as error:
    print("the get raised", repr(error))
    sys.exit(1)
