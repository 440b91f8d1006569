"""A view maps the file anew, so it keeps the memory but not the name."""

import tensorbaton as tb

CAPABILITIES = {"storage.views", "storage.auto_remove"}
CAUGHT_BY = ["storage.view-holds-name"]


class SharedStorage(tb.SharedStorage):
    def view(self, shape, offset=0, strides=None):
        return tb.SharedStorage.map_file(self.path, self.dtype).view(shape, offset, strides)
