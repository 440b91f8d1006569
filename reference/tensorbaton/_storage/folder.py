"""The shared-memory folder: how a name is published, held and removed.

The kernel counts holders. Each keeps a shared `flock` on the file, which lasts as long as a mapping made
through the locked descriptor does: across fork, and until SIGKILL at the latest. Whoever can take the
exclusive lock has proved that nobody holds the file, and removes it. A holder's lock is never unlocked or
upgraded, because a forked copy shares it.

A storage on its way to another process may have no holder. It has a ticket instead: a hard link, named
after the process that vouches for it, which the receiver removes. It lapses when that process has
ended, or when no process has the pipe that it was sent down. A file with a ticket keeps its name.
"""

import contextlib
import errno
import fcntl
import functools
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from .._deadline import Deadline
from .._process_tags import has_ended, is_visible, own_tag
from .senders import open_pipes

_T = TypeVar("_T")

FOLDER = "/dev/shm"
# The sticky bit means nothing on a regular file, so it can mark ours without changing their contents.
_MODE = stat.S_ISVTX | 0o600
_DEED = stat.S_IXUSR  # also set on a file that holds no elements, but says where on a GPU they are
_TICKET = ".tensorbaton-ticket."
HAS_FILES = "tensorbaton-map-"  # a storage whose name starts like this has a folder, which goes when it does
_REMOVAL_SECONDS = 1.0  # a removal takes microseconds, unless its process has been stopped
_LONGEST_NAME = 255
_OPEN = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK


def path_of(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a storage's name is a string, not {name!r}")
    if name in ("", ".", "..") or "/" in name or "\0" in name or name.startswith(_TICKET):
        raise ValueError(f"a storage's name must be a plain file name inside {FOLDER}, not {name!r}")
    if len(os.fsencode(name)) > _LONGEST_NAME:
        raise ValueError(f"a storage's name has at most {_LONGEST_NAME} bytes, and {name[:20]!r}... has more")
    return f"{FOLDER}/{name}"


def files_of(path: str) -> str:
    return f"{path}.files"


def is_storage(status: os.stat_result) -> bool:
    return status.st_mode & ~_DEED == stat.S_IFREG | _MODE


def is_deed(status: os.stat_result) -> bool:
    return status.st_mode == stat.S_IFREG | _MODE | _DEED


def mark_as_deed(descriptor: int) -> None:
    os.fchmod(descriptor, _MODE | _DEED)


def _is_ours(status: os.stat_result) -> bool:
    return is_storage(status) and status.st_uid == os.geteuid()


@contextlib.contextmanager
def opened(path: str, flags: int = _OPEN) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def create(path: str, make: Callable[[int], _T]) -> _T:
    """Give `make` the descriptor of a new, held file, and publish that as `path` once it returns.

    Until then it has a name that nobody can attach, and if its maker is killed it is swept like a ticket.
    O_TMPFILE would need no name, but gVisor lacks it.
    """
    draft, descriptors = _ticket_path(own_tag()), list[int]()
    try:
        # Stored by compiled code, or Ctrl-C could lose the descriptor.
        descriptors.extend(map(os.open, [draft], [_OPEN | os.O_CREAT | os.O_EXCL], [0o600]))
        fcntl.flock(descriptors[0], fcntl.LOCK_SH)
        os.fchmod(descriptors[0], _MODE)  # only now may a sweep look at it, and that finds it held
        made = make(descriptors[0])
        _publish(draft, path)
    finally:
        try:
            os.unlink(draft)
        except FileNotFoundError:
            pass
        finally:
            if descriptors:
                os.close(descriptors[0])
    return made


def _publish(draft_path: str, path: str) -> None:
    """Give the finished file its name, which it may take over from a storage that nobody holds."""
    if _link(draft_path, path):
        return
    with contextlib.suppress(OSError, ValueError), held(path) as (_, status):  # waits for a removal under way
        if status.st_nlink > 1:
            drop_tickets()
    reap(path)
    if not _link(draft_path, path):
        raise FileExistsError(errno.EEXIST, "a shared storage or another file has this name", path)


def _link(source: str, path: str) -> bool:
    try:
        os.link(source, path)
    except FileExistsError:
        return False
    return True


@contextlib.contextmanager
def held(path: str) -> Iterator[tuple[int, os.stat_result]]:
    """Open `path` as a holder. Another program's file is opened too, but never locked."""
    try:
        while True:
            with opened(path) as descriptor:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    raise ValueError(f"{path!r} is not a regular file")
                if is_storage(status):
                    _hold(descriptor, path)
                    status = os.fstat(descriptor)
                if status.st_nlink:  # else the last holder removed it first, and the name may be new
                    yield descriptor, status
                    return
    except BaseException:
        reap(path)  # our brief lock may have stopped the last holder from removing it
        raise


def _hold(descriptor: int, path: str) -> None:
    deadline = None
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            if (deadline := deadline or Deadline(_REMOVAL_SECONDS)).expired():
                message = "nobody holds the storage, and a process that was removing it has stopped"
                raise FileNotFoundError(errno.ENOENT, message, path) from None
            time.sleep(0.0002)


def reap(path: str) -> bool:
    """Remove `path` if it is a storage of ours with no holder and no ticket."""
    try:
        if not _is_ours(status := os.lstat(path)) or status.st_nlink > 1:
            return False
        probe = os.open(path, _OPEN)
    except OSError:
        return False
    try:
        fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        status = os.fstat(probe)
        if not (_is_ours(status) and status.st_nlink == 1 and os.path.samestat(status, os.lstat(path))):
            return False
        if path.startswith(f"{FOLDER}/{HAS_FILES}") and not _remove_folder(files_of(path)):
            return False
        os.unlink(path)
    except (BlockingIOError, FileNotFoundError):
        return False
    finally:
        fcntl.flock(probe, fcntl.LOCK_UN)  # closing would not do if another thread has just forked
        os.close(probe)
    return True


def _remove_folder(path: str) -> bool:
    shutil.rmtree(path, ignore_errors=True)
    return not os.path.lexists(path)


def sweep() -> list[str]:
    drop_tickets()
    names = sorted(os.listdir(FOLDER))
    return [name for name in names if reap(f"{FOLDER}/{name}") and not name.startswith(_TICKET)]


def issue_ticket(path: str, sponsor: str, pipe: str) -> str:
    """Keep a held storage until the ticket is removed or lapses. `pipe` is empty if it is not known."""
    os.link(path, ticket := _ticket_path(sponsor, pipe), follow_symlinks=False)
    return ticket


def _ticket_path(sponsor: str, pipe: str = "") -> str:
    return f"{FOLDER}/{_TICKET}{sponsor}.{os.urandom(8).hex()}.{pipe}"


def drop_tickets(ending: str | None = None) -> None:
    """Remove the tickets that have lapsed, and those of the sponsor that is `ending`."""
    pipes = functools.cache(open_pipes)  # after the listing, so that no ticket is newer than this look
    for name in os.listdir(FOLDER):
        if name.startswith(_TICKET):
            sponsor, _, pipe, *_ = *name.removeprefix(_TICKET).split("."), "", ""
            with contextlib.suppress(FileNotFoundError):
                if os.lstat(f"{FOLDER}/{name}").st_uid == os.geteuid() and (
                    sponsor == ending
                    or has_ended(sponsor)
                    or (pipe and is_visible(sponsor) and pipe not in pipes())
                ):
                    os.unlink(f"{FOLDER}/{name}")
