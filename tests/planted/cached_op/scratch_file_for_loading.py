"""Loads parameters through a scratch file of a fixed name, which other builders overwrite and remove."""

import shutil
from pathlib import Path

from . import sound

CAUGHT_BY = ["cached_op.racing-builds-are-right"]
FAILS_BY = ["race"]


class CachedOp(sound.CachedOp):
    def __init__(self, graph, params):
        scratch = Path(params).with_name("loading.params")
        shutil.copyfile(params, scratch)
        super().__init__(graph, scratch)
        scratch.unlink()
