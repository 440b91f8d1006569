"""With `FOLDER` first on the path, `import cupy` gives a stand-in that needs no GPU."""

import os
from pathlib import Path

FOLDER = Path(__file__).parent


def environment():
    """For a process that is to use the stand-in."""
    paths = [str(FOLDER), str(FOLDER.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
