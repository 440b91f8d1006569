"""Runs a command, and then removes all that it left: `python reaper.py FOLDER COMMAND...`.

It does so when the command ends or when standard input closes, so also after the supervising process is killed.
It runs no code under test, and imports nothing of ours.
"""

import contextlib
import ctypes
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

SHARED_MEMORY = Path("/dev/shm")
LEFTOVER = ".leftover-"
"""A symbolic link whose name starts so, in a scratch folder, names a file to be removed with the folder."""

_PR_SET_CHILD_SUBREAPER = 36


def descendants(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).children(recursive=True)
    return []


def end_processes(find: Callable[[], list[psutil.Process]]) -> None:
    # SIGTERM first: launchers then remove their own files. A resource tracker does so once the others are gone.
    for number, spared, seconds in (
        (signal.SIGTERM, False, 2),
        (signal.SIGKILL, True, 10),
        (signal.SIGKILL, False, 2),
        (signal.SIGKILL, False, 2),
    ):
        if not (left := list(filter(_is_alive, find()))):
            return
        for process in left:
            with contextlib.suppress(psutil.Error):
                if not (spared and "resource_tracker import main" in " ".join(process.cmdline())):
                    process.send_signal(number)
        end = time.monotonic() + seconds
        while any(map(_is_alive, left)) and time.monotonic() < end:
            time.sleep(0.002)


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


def remove_scratch(folder: Path) -> None:
    """The folder, the files that it lists, and shared-memory files whose names contain its name."""
    listed = [link.readlink() for link in folder.rglob(f"{LEFTOVER}*") if link.is_symlink()]
    for path in [*listed, *SHARED_MEMORY.glob(f"*{folder.name}*"), folder]:
        with contextlib.suppress(OSError):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


def main(folder: str, *command: str) -> int:
    """The command's exit status, as a shell gives it."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that daemons stay our descendants
    endings: queue.SimpleQueue[int] = queue.SimpleQueue()
    # With a handler, SIGINT is not ignored in the command, as it would be in a run started in the background.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: endings.put(-number))
    os.mkdir(folder, 0o700)
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

        def reap() -> None:
            with contextlib.suppress(ChildProcessError):
                while True:
                    pid, status = os.wait()
                    if pid == child.pid:
                        endings.put(os.waitstatus_to_exitcode(status))

        def await_hang_up() -> None:
            os.read(0, 1)
            endings.put(0)

        threading.Thread(target=await_hang_up, daemon=True).start()
        (reaping := threading.Thread(target=reap, daemon=True)).start()
        code = endings.get()
        # A search misses a process whose parent dies meanwhile. Only `wait` can tell that none is left.
        end = time.monotonic() + 20
        while reaping.is_alive() and time.monotonic() < end:
            end_processes(lambda: descendants(os.getpid()))
            reaping.join(0.05)
    finally:
        remove_scratch(Path(folder))
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
