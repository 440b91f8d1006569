"""Arrays in named shared memory, and in mapped files."""

from .handle import SharedStorage as SharedStorage
from .handle import sweep as sweep
