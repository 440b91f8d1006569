"""A shared-memory folder that only this process and its later children see."""

import ctypes
import os
from pathlib import Path

from . import SHARED_MEMORY, Link, Trial

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE, _PRIVATE = 0x4000, 0x40000


def use_private_folder(trial: Trial, size: str = "256m") -> bool:
    """Mount an empty filesystem of that size there, in a mount namespace. False if the machine forbids it.

    Checks that sweep ask for one too, so that a faulty sweep does not reach other programs' files.
    """
    if trial.folder.is_relative_to(SHARED_MEMORY):
        return False
    libc, user, group = ctypes.CDLL(None), os.geteuid(), os.getegid()
    subfolders = [entry for entry in SHARED_MEMORY.iterdir() if entry.is_dir()]
    if libc.unshare(_NEW_MOUNTS) != 0:
        # Try it in a copy first: where only the first step is allowed, it leaves a process without a user.
        allowed = trial.process(_try_user_namespace).result()
        if not (allowed and _enter_user_namespace(libc, user, group)):
            return False
    if libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE | _PRIVATE), None) != 0:
        return False
    if libc.mount(b"tmpfs", bytes(SHARED_MEMORY), b"tmpfs", ctypes.c_ulong(0), f"size={size}".encode()) != 0:
        return False
    for subfolder in subfolders:  # the implementation may have made one when it was imported
        subfolder.mkdir()
    return True


def _try_user_namespace(trial: Trial, link: Link) -> bool:
    return _enter_user_namespace(ctypes.CDLL(None), os.geteuid(), os.getegid())


def _enter_user_namespace(libc: ctypes.CDLL, user: int, group: int) -> bool:
    if libc.unshare(_NEW_USERS | _NEW_MOUNTS) != 0:
        return False
    try:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    except OSError:
        return False
    return True
