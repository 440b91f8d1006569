"""SharedMemory, Python 3.11 to 3.13: each block holds two descriptors, so a limit of 1,024 allows about 500."""

import resource
import sys
from multiprocessing.shared_memory import SharedMemory

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
blocks = []
try:
    while len(blocks) < 2000:
        blocks.append(SharedMemory(create=True, size=1))
        blocks[-1].unlink()
except OSError as error:
    print(error.strerror, end=": ")
print(len(blocks), "blocks held")
sys.exit(len(blocks) < 2000)
