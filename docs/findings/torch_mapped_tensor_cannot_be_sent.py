"""torch.from_file, PyTorch 2.13: sending a shared mapping to another process fails, or cuts it off from its file."""

import sys
import tempfile
from multiprocessing.reduction import ForkingPickler

import torch

faults = 0
for strategy in ("file_descriptor", "file_system"):
    torch.multiprocessing.set_sharing_strategy(strategy)
    with tempfile.NamedTemporaryFile() as file:
        tensor = torch.from_file(file.name, shared=True, size=1, dtype=torch.uint8)
        try:
            ForkingPickler.loads(ForkingPickler.dumps(tensor)).fill_(7)
            seen = f"the file holds {file.read()[0]} after the receiver wrote 7"
        except OSError as error:
            seen = f"sending raised {error!r}"
    print(f"{strategy}: {seen}")
    faults += not seen.startswith("the file holds 7")
sys.exit(faults > 0)
