"""Create looks whether the name is free, and then takes it."""

import os

from minimal import storage as minimal

CAUGHT_BY = ["storage.races-end-as-documented"]


class SharedStorage(minimal.SharedStorage):
    @staticmethod
    def publish(draft, path):
        if os.path.exists(path):
            raise FileExistsError(path)
        os.link(draft, draft + ".ready")
        os.rename(draft + ".ready", path)
