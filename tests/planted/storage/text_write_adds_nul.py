"""A text write ends with the NUL of a C string, over whatever follows."""

import tensorbaton as tb

CAPABILITIES = {"storage.files"}
CAUGHT_BY = ["storage.overwrite-spares-the-rest"]
FAILS_BY = ["FormatError"]

SharedStorage = tb.SharedStorage

DiskFile, pointer = tb.DiskFile, tb.pointer


class MemoryFile(tb.MemoryFile):
    def write(self, array):
        super().write(array)
        if not self.binary and self._stream.read(1):
            self.seek(self.tell() - 1)
            self._stream.write(b"\0")
            self.seek(self.tell() - 1)
