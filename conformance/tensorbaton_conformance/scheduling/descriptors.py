"""Waits on sockets, pipes and locked files, which is also how an `asyncio` loop sleeps; and the start of processes."""

import _posixsubprocess
import _signal  # type: ignore[import-not-found]
import _socket
import fcntl
import math
import os
import posix
import select
import selectors
import socket
import stat
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from . import cpython
from .outside import PROCESS, Outside
from .threads import INPUT, Managed, Wait, current

_DESCRIPTORS = "<descriptors>"
_poll = select.poll
_Poller = type(_poll())
_real_poll = _Poller.poll
_STARTERS = [_posixsubprocess.fork_exec, posix.fork, posix.forkpty, posix.posix_spawn, posix.posix_spawnp]
_STARTERS.append(posix.system)
_builtin_select, _builtin_read, _builtin_pipe, _builtin_pair = (
    select.select,
    posix.read,
    posix.pipe,
    _socket.socketpair,
)


def _wait(
    me: Managed, descriptors: Iterable[int], ready: Callable[[], object], timeout: float | None
) -> bool:
    """`descriptors` leaves out an event loop's own means of waking, which is no concern of the test's."""
    scheduler = me.scheduler
    if scheduler is None:
        return True
    wait = Wait(INPUT, ready, scheduler.clock.after(timeout))
    outside = scheduler.outside
    for descriptor in descriptors:
        outside.name(_kind(descriptor))
        wait.outside |= outside.started_process or not _stays_inside(descriptor, outside)
    return bool(scheduler.wait(me, wait))


def _stays_inside(descriptor: int, outside: Outside) -> bool:
    """Whether the other end seems to be in this process. If it is not, the run with real waits shows that."""
    if descriptor in outside.own_descriptors:
        return True
    try:
        sock = _socket.socket(fileno=descriptor)
    except OSError:
        return False
    try:
        if sock.family not in (socket.AF_INET, socket.AF_INET6):
            return False
        host, port, *_ = sock.getsockname()
        return port in outside.own_ports or sock.getpeername()[:2] in {
            (host, own) for own in outside.own_ports
        }
    except OSError:
        return False
    finally:
        sock.detach()


def _listen(sock: socket.socket, *backlog: int) -> None:
    _socket.socket.listen(sock, *backlog)
    if (me := current()) is not None and sock.family in (socket.AF_INET, socket.AF_INET6):
        me.scheduler.outside.own_ports.add(sock.getsockname()[1])


def _kind(descriptor: int) -> str:
    try:
        return "a socket" if stat.S_ISSOCK(os.fstat(descriptor).st_mode) else "a pipe or device"
    except OSError:
        return "a closed descriptor"


def _has_events(look: Callable[[], Any]) -> bool:
    try:
        return any(look())
    except (OSError, ValueError):
        return True  # the thread that waits is to see the error


def _readable(descriptor: int) -> Callable[[], object]:
    poller = _poll()
    poller.register(descriptor, select.POLLIN)
    return lambda: poller.poll(0)


def _selector_method(real: Callable[..., Any]) -> Callable[..., Any]:
    def select(selector: Any, timeout: float | None = None) -> Any:
        if (me := current()) is None:
            return real(selector, timeout)
        polls = timeout is not None and timeout <= 0
        me.scheduler.point(me, "looking for input", _DESCRIPTORS)
        if (events := real(selector, 0)) or polls:
            return events
        descriptors = [key.fd for key in selector.get_map().values() if not _wakes_a_loop(key)]
        _wait(me, descriptors, lambda: _has_events(lambda: real(selector, 0)), timeout)
        return real(selector, 0)

    return select


def _wakes_a_loop(key: selectors.SelectorKey) -> bool:
    handle = key.data[0] if type(key.data) is tuple and key.data else None
    return getattr(getattr(handle, "_callback", None), "__name__", "") == "_read_from_self"


def _select(real: Callable[..., Any]) -> Callable[..., Any]:
    def select(reading: Any, writing: Any, failing: Any, timeout: float | None = None) -> Any:
        if (me := current()) is None or (timeout is not None and not 0 < timeout < math.inf):
            return real(reading, writing, failing, timeout)
        lists = list(reading), list(writing), list(failing)
        me.scheduler.point(me, "looking for input", _DESCRIPTORS)
        if not any(real(*lists, 0)):
            descriptors = [
                item if isinstance(item, int) else item.fileno() for part in lists for item in part
            ]
            _wait(me, descriptors, lambda: _has_events(lambda: real(*lists, 0)), timeout)
        return real(*lists, 0)

    return select


def _poll_method(poller: Any, milliseconds: float | None = None, /) -> Any:
    if (me := current()) is None or milliseconds == 0:
        return _real_poll(poller, milliseconds)
    me.scheduler.point(me, "looking for input", _DESCRIPTORS)
    if not _real_poll(poller, 0):
        seconds = None if milliseconds is None or milliseconds < 0 else milliseconds / 1000
        _wait(me, cpython.registered_with(poller), lambda: _real_poll(poller, 0), seconds)
    return _real_poll(poller, 0)


def _read(real: Callable[[int, int], bytes]) -> Callable[[int, int], bytes]:
    def read(descriptor: int, length: int) -> bytes:
        me = current()
        if me is None or not length or not os.get_blocking(descriptor) or _readable(descriptor)():
            return real(descriptor, length)
        copy = os.dup(descriptor)  # a real read goes on if another thread closes the descriptor
        try:
            _wait(me, [descriptor], _readable(copy), None)
            return real(copy, length)
        finally:
            os.close(copy)

    return read


def _flock(real: Callable[[Any, int], None]) -> Callable[[Any, int], None]:
    def flock(file: Any, operation: int) -> None:
        if (me := current()) is None or operation & (fcntl.LOCK_NB | fcntl.LOCK_UN):
            return real(file, operation)
        endings: list[Exception | None] = []

        def has_ended() -> bool:
            """A lock on a file cannot be tested without taking it, so this takes it for the thread."""
            try:
                if not endings:
                    real(file, operation | fcntl.LOCK_NB)
                    endings.append(None)
            except BlockingIOError:
                pass
            except Exception as error:
                endings.append(error)
            return bool(endings)

        if not has_ended():
            outside = me.scheduler.outside.process_is_running()
            me.scheduler.wait(me, Wait("the lock on a file", has_ended, outside=outside))
        if error := endings[0]:
            raise error
        return None

    return flock


def _receiver(name: str, flags_at: int) -> Callable[..., Any]:
    real = getattr(_socket.socket, name)

    def receive(sock: socket.socket, *arguments: Any, **keywords: Any) -> Any:
        me = current()
        flags = arguments[flags_at] if len(arguments) > flags_at else keywords.get("flags", 0)
        if me is None or sock.gettimeout() == 0 or flags & socket.MSG_DONTWAIT:
            return real(sock, *arguments, **keywords)
        me.scheduler.outside.name("a socket")
        me.scheduler.point(me, "receiving", _DESCRIPTORS)
        if sock.fileno() < 0 or _readable(sock.fileno())():
            return real(sock, *arguments, **keywords)
        copy = _socket.socket(sock.family, sock.type, sock.proto, os.dup(sock.fileno()))
        try:
            if not _wait(me, [sock.fileno()], _readable(copy.fileno()), sock.gettimeout()):
                raise TimeoutError("timed out")
            return real(sock if sock.fileno() >= 0 else copy, *arguments, **keywords)
        finally:
            copy.close()

    return receive


def _sender(name: str) -> Callable[..., Any]:
    real = getattr(_socket.socket, name)

    def send(sock: socket.socket, *arguments: Any) -> Any:
        if (me := current()) is not None:
            me.scheduler.point(me, "sending", _DESCRIPTORS)
        return real(sock, *arguments)

    return send


def _pair_maker(real: Callable[..., Any]) -> Callable[..., Any]:
    def make(*arguments: Any) -> Any:
        ends = real(*arguments)
        if (me := current()) is not None:
            me.scheduler.outside.own_descriptors.update(
                end if type(end) is int else end.fileno() for end in ends
            )
        return ends

    return make


def _starter(real: Callable[..., Any]) -> Callable[..., Any]:
    def start(*arguments: Any, **keywords: Any) -> Any:
        if (me := current()) is not None:
            me.scheduler.outside.name(PROCESS)
            me.scheduler.outside.started_process = True
            me.scheduler.run.processes += 1
        return real(*arguments, **keywords)

    return start


def _alarm(real: Callable[..., Any]) -> Callable[..., Any]:
    def set_alarm(*arguments: Any) -> Any:
        if (me := current()) is not None:
            me.scheduler.outside.name("a timer that sends a signal")
        return real(*arguments)

    return set_alarm


def install(undo: ExitStack) -> None:
    wrappers: list[tuple[Any, Callable[..., Any]]] = [(_builtin_select, _select), (_builtin_read, _read)]
    wrappers += [(_builtin_pipe, _pair_maker), (_builtin_pair, _pair_maker)]
    wrappers += [(_signal.alarm, _alarm), (_signal.setitimer, _alarm), (fcntl.flock, _flock)]
    for builtin, wrap in wrappers + [(starter, _starter) for starter in _STARTERS]:
        cpython.redirect(undo, builtin, wrap(cpython.copy_of(builtin)))
    for selector in (selectors.EpollSelector, selectors.PollSelector):
        cpython.replace(undo, selector, "select", _selector_method(selector.select))
    cpython.replace(undo, _Poller, "poll", _poll_method)
    cpython.replace(undo, socket.socket, "listen", _listen)
    receivers = {"recv": 1, "recvfrom": 1, "recv_into": 2, "recvfrom_into": 2, "recvmsg": 2, "_accept": 0}
    for name, flags_at in receivers.items():
        cpython.replace(undo, socket.socket, name, _receiver(name, flags_at))
    for name in ("send", "sendall"):
        cpython.replace(undo, socket.socket, name, _sender(name))
