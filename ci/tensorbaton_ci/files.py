"""Writing files."""

import os
import uuid
from pathlib import Path


def write_text(path: Path, text: str) -> None:
    """Writes in place, since the path may be a pipe or a file that a CI runner has mounted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_whole(path: Path, content: bytes) -> None:
    """Readers, rival writers and a power cut find the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
