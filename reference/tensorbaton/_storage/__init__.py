"""Arrays in named shared memory, and in mapped files."""

from ._folder import sweep as sweep
from ._handle import SharedStorage as SharedStorage
