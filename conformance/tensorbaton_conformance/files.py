"""Writing results so that a file is never half written, never left over, and never someone else's."""

import contextlib
import os
import re
import secrets
from pathlib import Path

from .results import BrokenRun

RUN_FILE = r'(\A|"extra_info":|"tensorbaton":)\s*\{\s*"format":\s*\d+,\s*"(implementation|id)"'
"""What `make_way` knows our check and benchmark files by."""

_BYTES_SEARCHED = 1 << 20


def make_way(path: Path | None, ours: str, remove: bool = True) -> None:
    """Call this before the work. The file of an earlier run, which matches `ours`, goes; another is refused."""
    if path is None or _is_stream(path):
        return
    if path.is_dir():
        raise BrokenRun(f"{path} is a folder, not a file to write")
    with contextlib.suppress(FileNotFoundError):
        with path.open("rb") as file:
            text = file.read(_BYTES_SEARCHED).decode("utf-8-sig", errors="replace")
        if text.strip() and not re.search(ours, text):
            raise BrokenRun(
                f"{path} exists and was not written by this command: remove it, or name another file"
            )
        if remove:
            path.resolve().unlink()


def write_output(path: Path, text: str) -> None:
    """A file appears whole or not at all. A stream is added to."""
    if _is_stream(path):
        descriptor = _descriptor(path)  # opening its file anew would write at another position
        with open(path if descriptor is None else os.dup(descriptor), "a", encoding="utf-8") as stream:
            stream.write(text)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    if _descriptor(path) is not None or str(path) == os.environ.get("GITHUB_STEP_SUMMARY"):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    for _ in range(40):  # as many links as Linux follows
        if not path.is_symlink():
            break
        if path.parent.resolve() == Path("/proc/self/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None
