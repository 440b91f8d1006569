"""torch.from_file, PyTorch 2.13: growing a file for a shared mapping overwrites its first byte with zero."""

import sys
import tempfile

import torch

with tempfile.NamedTemporaryFile() as file:
    file.write(b"ABCD")
    file.flush()
    start = bytes(torch.from_file(file.name, shared=True, size=100, dtype=torch.uint8)[:4].tolist())
print("the file began b'ABCD', and now begins", start)
sys.exit(start != b"ABCD")
