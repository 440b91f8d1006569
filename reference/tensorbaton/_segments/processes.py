"""Ranks that `launch` starts itself: starting, following and ending their processes."""

import contextlib
import ctypes
import faulthandler
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler
from typing import Any

from threadpoolctl import ThreadpoolController

from .._cuda.driver import cuda_has_started
from .._deadline import Deadline
from .._device import Device
from .._errors import PeerLost
from .._scopes import current_device, current_name_scope, device_scope, name_scope
from .group import Group, unique_name
from .memory import MemoryHandle
from .outcomes import Failure, pickled, root_cause
from .peers import nap, timed_out

# How long ranks get to end by themselves: after a failure, after the timeout, and when told to stop.
_GRACE_SECONDS = 2.0
_PR_SET_PDEATHSIG = 1
_OMP_PAUSE_SOFT = 1
_STACKS_SIGNAL = signal.SIGRTMIN + 6  # one that programs are unlikely to use


def _prepare_fork() -> bool:
    """False if a fork could not compute. It would wait for threads that it does not have."""
    if cuda_has_started() or "jax" in sys.modules or "tensorflow" in sys.modules:
        return False
    # PyTorch's OpenMP, GNU's, can send its threads home. It starts new ones when it next needs them.
    for openmp in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        pause = getattr(openmp.dynlib, "omp_pause_resource_all", None)
        if pause is None or pause(_OMP_PAUSE_SOFT):
            return False
    return True


class _Job:
    """The function and its arguments. A spawned rank gets them in a file, so that starting it never waits."""

    def __init__(self, call: tuple[Any, ...] | MemoryHandle) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            data = pickled(self._call, keeps_shared_tensors=True)
        except Exception:  # a function of the main module, with a global that only an import can make
            data = bytes(ForkingPickler.dumps(self._call))
        self._file = MemoryHandle.create(0)
        self._file.write(data)
        return _Job, (self._file,)

    def __call__(self, group: Group) -> Any:
        fn, *args = pickle.loads(self._call.read()) if isinstance(self._call, MemoryHandle) else self._call
        return fn(group, *args)


def _in_scopes(prefix: str, device: Device | None, fn: Callable[..., Any], *args: Any) -> Any:
    with name_scope(prefix.removesuffix("/")), device_scope(device):
        return fn(*args)


class _Rank:
    """One process. It leaves its outcome in a file and then says so, so reading it cannot block."""

    def __init__(self, context: Any, job: _Job, seat: tuple[str, int, int, float | None]) -> None:
        self.number = seat[1]
        self.outcome, self.stacks = MemoryHandle.create(0), MemoryHandle.create(0)
        self.pipe, self._far_end = context.Pipe(duplex=False)
        arguments = job, seat, os.getpid(), self._far_end, self.outcome, self.stacks
        self.process = context.Process(target=_run_rank, args=arguments, name=f"rank {self.number}")
        self.results: list[Any] = []  # one, once it has come
        self.reported = False

    def start(self) -> None:
        parent = multiprocessing.current_process()
        # Ctrl-C in the middle of a fork would be swallowed, or would lose track of the child.
        with self._far_end, _blocked(signal.SIGINT):
            # A daemon is refused children lest it orphan them, but ranks die with their parent.
            daemon, parent.daemon = parent.daemon, False
            try:
                self.process.start()
            finally:
                parent.daemon = daemon

    def look(self) -> tuple[bool, BaseException | None]:
        """Whether it has ended, and its failure if that is news."""
        status = self.process.exitcode  # first: a child of the rank may hold its pipe open
        if not self.reported and not self.pipe.closed and self.pipe.poll():
            self.reported = bool(os.read(self.pipe.fileno(), 1))
            self.pipe.close()
            if self.reported:
                outcome = pickle.loads(self.outcome.read())
                if isinstance(outcome, Failure):
                    return False, outcome.exception()
                self.results.append(outcome)
        if status is None or (self.reported and not (self.results and status)):
            return status is not None, None
        how = f"exited with {status}"
        if status < 0:
            how = f"was killed by signal {-status}, {signal.strsignal(-status)}"
        when = "after its function had returned" if self.reported else "without a result"
        return True, PeerLost(f"rank {self.number} has died {when}: it {how}", self.number)


@contextlib.contextmanager
def _blocked(number: int) -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C comes from the terminal and again from the parent; the second must not cut the clean-up short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def _run_rank(
    job: _Job,
    seat: tuple[str, int, int, float | None],
    parent: int,
    pipe: Any,
    outcome: MemoryHandle,
    stacks: MemoryHandle,
) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        return
    faulthandler.register(_STACKS_SIGNAL, os.dup(stacks.descriptor))
    try:
        signal.signal(signal.SIGINT, _interrupt_once)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        with Group.join(*seat) as group:
            result = job(group)
        data = pickled(result)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    except BaseException as error:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        data = pickle.dumps(Failure.of(error, seat[1]))
    outcome.write(data)
    with contextlib.suppress(ConnectionError):
        os.write(pipe.fileno(), b".")


def run_ranks(
    fn: Callable[..., Any],
    size: int,
    args: tuple[Any, ...],
    each_wait: float | None,
    deadline: Deadline,
    start_method: str | None,
) -> list[Any]:
    if start_method not in (None, "fork", "spawn"):
        raise ValueError(f"start_method must be 'fork' or 'spawn', not {start_method!r}")
    forks = start_method != "spawn" and (_prepare_fork() or start_method == "fork")
    if not forks:  # a fork inherits the scopes
        fn = functools.partial(_in_scopes, current_name_scope(), current_device(), fn)
    context, name = multiprocessing.get_context("fork" if forks else "spawn"), unique_name()
    ranks: list[_Rank] = []
    try:
        for number in range(size):
            ranks.append(_Rank(context, _Job((fn, *args)), (name, number, size, each_wait)))
            ranks[-1].start()
        _follow(ranks, deadline)
        return [rank.results[0] for rank in ranks]
    except BaseException as error:
        if killed := _stop(ranks):
            error.add_note(f"{', '.join(killed)} did not stop when told to, and had to be killed")
        raise
    finally:
        for rank in ranks:
            rank.pipe.close()
            rank.process.close()


def _follow(ranks: list[_Rank], deadline: Deadline) -> None:
    """Until all have exited, since their threads and engines may have work left when the function returns."""
    running, errors, grace, stacks = list(ranks), list[BaseException](), None, ""
    while running and not (grace and grace.expired()):
        pipes = [rank.pipe for rank in running if not rank.pipe.closed]
        wait([*pipes, *(rank.process.sentinel for rank in running)], nap(grace or deadline))
        for rank in list(running):
            ended, error = rank.look()
            errors += [error] if error else []
            if ended:
                running.remove(rank)
        if running and not grace and (errors or deadline.expired()):
            stacks = _stacks_of(running) if deadline.expired() else ""
            grace = Deadline(_GRACE_SECONDS)  # a rank's own error says more than the one made up here
    if errors or running:
        late = [rank.number for rank in running]
        error = root_cause(errors) if errors else timed_out("launch", deadline, late, "finish")
        if stacks:
            error.add_note(stacks)
        raise error


def _stacks_of(ranks: list[_Rank]) -> str:
    # A spawned rank that is still importing has no handler yet, and the signal would kill it.
    ranks = [rank for rank in ranks if _catches(rank.process.pid, _STACKS_SIGNAL)]
    for rank in ranks:
        os.kill(rank.process.pid, _STACKS_SIGNAL)
        os.kill(rank.process.pid, signal.SIGCONT)
    # A signal handler cannot say when it is done, so wait until the texts have stopped growing.
    deadline, texts, before = Deadline(_GRACE_SECONDS), [b""], None
    while not deadline.expired() and not (all(texts) and texts == before):
        time.sleep(0.02)
        before, texts = texts, [rank.stacks.read() for rank in ranks]
    return "\n".join(
        f"At the timeout, rank {rank.number} was at:\n{text.decode(errors='replace').rstrip()}"
        for rank, text in zip(ranks, texts, strict=False)
        if text
    )


def _catches(pid: int, number: int) -> bool:
    with open(f"/proc/{pid}/status", "rb") as status:
        masks = [int(line.split()[1], 16) for line in status if line.startswith(b"SigCgt")]
    return all(mask >> (number - 1) & 1 for mask in masks)


def _stop(ranks: list[_Rank]) -> list[str]:
    """Returns the names of those that had to be killed."""
    processes = [rank.process for rank in ranks if rank.process.pid]
    try:
        for process in processes:
            if process.exitcode is None:  # interrupted, a rank still releases what it holds
                os.kill(process.pid, signal.SIGINT)
                os.kill(process.pid, signal.SIGCONT)
        grace = Deadline(_GRACE_SECONDS)
        for process in processes:
            process.join(grace.remaining())
        return [process.name for process in processes if process.exitcode is None]
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
