"""Runs a command, and fails if it leaves a process or a shared-memory file: `python leftovers.py COMMAND...`."""

import ctypes
import os
import subprocess
import sys

import psutil

PR_SET_CHILD_SUBREAPER = 36


def main():
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans become our children
    before = set(os.listdir("/dev/shm"))
    status = subprocess.call(sys.argv[1:])
    _, processes = psutil.wait_procs(psutil.Process().children(recursive=True), timeout=10)
    left = [f"process {process.pid}: {' '.join(process.cmdline())}" for process in processes]
    for process in processes:
        process.kill()
    # A file that a live process has mapped belongs to someone else's program.
    mapped = {
        one.path
        for process in psutil.process_iter(["memory_maps"])
        for one in process.info["memory_maps"] or ()
    }
    files = (f"/dev/shm/{name}" for name in set(os.listdir("/dev/shm")) - before)
    left += [file for file in files if file not in mapped and os.path.lexists(file)]
    for thing in left:
        print(f"left behind: {thing}", file=sys.stderr)
    return status or bool(left)


if __name__ == "__main__":
    sys.exit(main())
