"""A view is a copy."""

import tensorbaton as tb

CAPABILITIES = {"storage.views"}
CAUGHT_BY = ["storage.view-aliases-elements"]


class SharedStorage(tb.SharedStorage):
    def view(self, shape, offset=0, strides=None):
        return super().view(shape, offset, strides).copy()
