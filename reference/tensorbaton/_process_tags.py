"""Telling whether another process of this host is still running."""

import functools
import os


def process_tag(pid: int) -> str | None:
    """A name for a running process that a later one with the same id does not share."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, *fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else f"{_pid_namespace()}-{pid}-{int(fields[18])}"


def own_tag() -> str:
    return _own_tag(os.getpid())


@functools.lru_cache(maxsize=1)
def _own_tag(pid: int) -> str:
    return str(process_tag(pid))


def is_visible(tag: str) -> bool:
    """Processes of another container cannot be seen from here."""
    return tag.partition("-")[0] == _pid_namespace()


def has_ended(tag: str) -> bool:
    """One that cannot be seen counts as running."""
    pid = tag.partition("-")[2].partition("-")[0]
    return is_visible(tag) and pid.isdecimal() and process_tag(int(pid)) != tag


def _pid_namespace() -> str:
    numbers = {os.stat("/proc/self/ns/pid").st_ino for _ in range(2)}
    return str(numbers.pop()) if len(numbers) == 1 else "0"  # gVisor makes up a new one for each look
