"""Running one function on every rank, in processes started here or by `mpirun`."""

import contextlib
import ctypes
import functools
import os
import pickle
import signal
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from .._cuda.driver import cuda_has_started
from .._deadline import Deadline
from .._device import Device
from .._errors import PeerLost
from .._scopes import current_device, current_name_scope, device_scope, name_scope
from . import mpi_calls
from .group import DEFAULT_TIMEOUT, Group, unique_name
from .peers import nap, timed_out
from .plan import whole_number

_R = TypeVar("_R")

# How long ranks get to end by themselves: after a failure, after the timeout, and when told to stop.
_GRACE_SECONDS = 2.0
_PR_SET_PDEATHSIG = 1


class RankTraceback(Exception):
    """The cause of an exception that came from another process."""


class _Failure(NamedTuple):
    pickled: bytes
    summary: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException, rank: int) -> "_Failure":
        pickled = b""
        if not isinstance(error, SystemExit):  # raised again, it would end the caller without a word
            with contextlib.suppress(Exception):
                pickled = pickle.dumps(error)
        text = "".join(traceback.format_exception(error)).rstrip()
        return cls(pickled, f"rank {rank} raised {error!r}", f"raised on rank {rank}\n{text}")

    def exception(self) -> BaseException:
        error: BaseException = RuntimeError(self.summary)
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        error.__cause__ = RankTraceback(self.traceback)
        return error


def _root_cause(errors: list[BaseException]) -> BaseException:
    """The first error that is not a mere consequence of another rank's leaving."""
    return min(errors, key=lambda error: (isinstance(error, PeerLost), error.__cause__ is not None))


def launch(
    fn: Callable[..., _R],
    ranks: int,
    *args: Any,
    timeout: float | None = DEFAULT_TIMEOUT,
    start_method: str | None = None,
) -> list[_R]:
    """Call `fn(group, *args)` on that many ranks and return their results, or raise the first failure.

    `timeout` is the group's, and also bounds the whole run when the ranks are started here. They are forked,
    unless this process has used CUDA, which does not survive a fork.
    """
    if not callable(fn):
        raise TypeError(f"launch needs a function to run, not {fn!r}")
    ranks = whole_number(ranks, "the number of ranks", least=1)
    deadline = Deadline(timeout)
    if mpi_calls.launcher_size() is None:
        if start_method is None:
            start_method = "spawn" if cuda_has_started() else "fork"
        if start_method == "spawn":  # a fork inherits the scopes
            fn = functools.partial(_in_scopes, current_name_scope(), current_device(), fn)
        return _start_ranks(fn, ranks, args, deadline, start_method)
    if mpi_calls.launcher_size() != ranks:
        raise ValueError(
            f"launch was asked for {ranks} ranks, but mpirun started {mpi_calls.launcher_size()}"
        )
    return _use_mpi_ranks(fn, args, deadline)


def _in_scopes(prefix: str, device: Device | None, fn: Callable[..., _R], *args: Any) -> _R:
    with contextlib.ExitStack() as scopes:
        if prefix:
            scopes.enter_context(name_scope(prefix.removesuffix("/")))
        if device:
            scopes.enter_context(device_scope(device))
        return fn(*args)


def _use_mpi_ranks(fn: Callable[..., _R], args: tuple[Any, ...], deadline: Deadline) -> list[_R]:
    comm = mpi_calls.duplicate("launch", mpi_calls.world(), deadline)
    from mpi4py.run import set_abort_status

    outcome: bytes | _Failure
    try:
        with Group.from_mpi(comm, deadline.timeout) as group:
            outcome = pickle.dumps(fn(group, *args))
    except (Exception, SystemExit) as error:
        outcome = _Failure.of(error, comm.rank)
    try:
        outcomes = mpi_calls.gather("launch", comm, outcome, Deadline(deadline.timeout), "finish")
    except TimeoutError:
        set_abort_status(1)  # or MPI's own shutdown would wait for the stuck rank for ever
        if isinstance(outcome, bytes):
            raise
        outcomes = [outcome]
    else:
        comm.Free()
    if errors := [each.exception() for each in outcomes if isinstance(each, _Failure)]:
        raise _root_cause(errors)
    return [pickle.loads(each) for each in outcomes]


def _interrupt_once(*_: object) -> None:
    """Ctrl-C comes from the terminal and again from the parent; the second must not cut the clean-up short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


@contextlib.contextmanager
def _ready_to_fork(parent: Any) -> Iterator[None]:
    # Ctrl-C in the middle of a fork would be swallowed, or would lose track of the child.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    # A daemon is refused children lest it orphan them, but ranks die with their parent.
    daemon, parent.daemon = parent.daemon, False
    try:
        yield
    finally:
        parent.daemon = daemon
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _run_rank(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    seat: tuple[str, int, int, float | None],
    parent: int,
    pipe: Any,
) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        return
    try:
        signal.signal(signal.SIGINT, _interrupt_once)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        with Group.join(*seat) as group:
            result = fn(group, *args)
        pipe.send(result)
    except BaseException as error:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with contextlib.suppress(ConnectionError):
            pipe.send(_Failure.of(error, seat[1]))
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _start_ranks(
    fn: Callable[..., _R], ranks: int, args: tuple[Any, ...], deadline: Deadline, start_method: str
) -> list[_R]:
    import multiprocessing

    if start_method not in ("fork", "spawn"):
        raise ValueError(f"start_method must be 'fork' or 'spawn', not {start_method!r}")
    context: Any = multiprocessing.get_context(start_method)
    name, processes, pipes = unique_name(), [], []
    try:
        for rank in range(ranks):
            pipe, far_end = context.Pipe(duplex=False)
            pipes.append(pipe)
            arguments = fn, args, (name, rank, ranks, deadline.timeout), os.getpid(), far_end
            with far_end, _ready_to_fork(multiprocessing.current_process()):
                processes.append(context.Process(target=_run_rank, args=arguments, name=f"rank {rank}"))
                processes[-1].start()
        results = _collect(processes, pipes, deadline)
        _wait_for_exit(processes)
        return results
    finally:
        for pipe in pipes:
            pipe.close()
        _stop([process for process in processes if process.pid])


def _collect(processes: list[Any], pipes: list[Any], deadline: Deadline) -> list[Any]:
    from multiprocessing.connection import wait

    results, errors = {}, list[BaseException]()
    running = dict(enumerate(pipes))
    grace = None
    while running and not (grace and grace.expired()):
        wait(running.values(), nap(grace or deadline))
        for rank, pipe in list(running.items()):
            ended = processes[rank].exitcode is not None  # a child of the rank may hold its pipe open
            if not pipe.poll() and not ended:
                continue
            del running[rank]
            with contextlib.suppress(EOFError, OSError):
                if pipe.poll():
                    results[rank] = pipe.recv()
            if rank not in results:
                errors.append(_death(processes[rank], rank))
            elif isinstance(results[rank], _Failure):
                errors.append(results[rank].exception())
        if not grace and (errors or deadline.expired()):
            grace = Deadline(_GRACE_SECONDS)  # a rank's own error says more than the one made up here
    if errors:
        raise _root_cause(errors)
    if running:
        raise timed_out("launch", deadline, running, "finish")
    return [results[rank] for rank in range(len(pipes))]


def _death(process: Any, rank: int) -> PeerLost:
    _wait_for_exit([process])
    status = process.exitcode or 0
    how = (
        f"was killed by signal {-status}, {signal.strsignal(-status)}"
        if status < 0
        else f"exited with {status}"
    )
    return PeerLost(f"rank {rank} has died without a result: it {how}", rank)


def _wait_for_exit(processes: list[Any]) -> None:
    grace = Deadline(_GRACE_SECONDS)
    for process in processes:
        process.join(grace.remaining())


def _stop(processes: list[Any]) -> None:
    try:
        for process in processes:
            if process.exitcode is None:  # interrupted, a rank still releases what it holds
                os.kill(process.pid, signal.SIGINT)
        _wait_for_exit(processes)
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()
            process.close()
