"""Create sets the length without taking the pages, so a full filesystem is a SIGBUS."""

import shutil

from minimal import storage as minimal

CAUGHT_BY = ["storage.full-filesystem-is-refused"]
FAILS_BY = ["crash"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def reserve(file, nbytes):
        if nbytes > shutil.disk_usage(minimal.FOLDER).free:
            raise OSError("no space")
        file.truncate(nbytes)
