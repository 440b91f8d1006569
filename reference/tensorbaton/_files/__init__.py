"""Arrays and addresses in a stream of bytes, on disk or in memory, as raw elements or as text."""

from .streams import DiskFile, MemoryFile, pointer

__all__ = ["DiskFile", "MemoryFile", "pointer"]
