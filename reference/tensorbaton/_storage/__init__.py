"""Arrays in named shared memory, and in mapped files."""

from ._handle import SharedStorage as SharedStorage
from ._handle import sweep as sweep
