"""The clean-up after a failed create removes the name, even if it is another's."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.second-create-spares-the-first"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def publish(draft, path):
        try:
            os.link(draft, path)
        except OSError:
            os.unlink(path)
            raise
