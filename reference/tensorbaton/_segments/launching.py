"""Running one function on every rank, in processes started here or by a launcher."""

import contextlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

from .._deadline import Deadline
from . import mpi_calls
from .group import DEFAULT_TIMEOUT, Group
from .launchers import Launcher, launcher
from .memory import MemoryHandle
from .outcomes import Failure, root_cause
from .plan import whole_number
from .processes import run_ranks

_R = TypeVar("_R")
_UNSET: Any = ...


def launch(
    fn: Callable[..., _R],
    ranks: int,
    *args: Any,
    timeout: float | None = _UNSET,
    start_method: str | None = None,
) -> list[_R]:
    """Call `fn(group, *args)` on that many ranks and return their results, or raise the first failure.

    Under mpirun, srun or torchrun the ranks are the launcher's tasks. Otherwise they are started here, by
    `start_method`: "fork", or "spawn", which is the default where this process would not survive a fork.

    By default each wait of the group is limited to 300 s, and the run is not limited. A `timeout` takes the
    place of the 300 s, and also bounds the whole run of ranks that are started here. `None` lifts all limits.
    """
    if not callable(fn):
        raise TypeError(f"launch needs a function to run, not {fn!r}")
    ranks = whole_number(ranks, "the number of ranks", least=1)
    deadline = Deadline(None if timeout is _UNSET else timeout)
    each_wait = DEFAULT_TIMEOUT if timeout is _UNSET else deadline.timeout
    if (given := launcher()) is None:
        return run_ranks(fn, ranks, args, each_wait, deadline, start_method)
    if given.size != ranks:
        raise ValueError(f"launch was asked for {ranks} ranks, but {given.program} started {given.size}")
    return _as_one_of(given, fn, args, each_wait, deadline.timeout)


def _as_one_of(
    given: Launcher,
    fn: Callable[..., _R],
    args: tuple[Any, ...],
    each_wait: float | None,
    last_wait: float | None,
) -> list[_R]:
    with contextlib.ExitStack() as stack:
        gather = _gatherer(given, each_wait, stack)
        outcome: bytes | Failure
        try:
            with Group.from_env(each_wait) as group:
                outcome = cloudpickle.dumps(fn(group, *args))
        except (Exception, SystemExit) as error:
            outcome, last_wait = Failure.of(error, given.rank), each_wait
        try:
            outcomes = gather(outcome, Deadline(last_wait))
        except (TimeoutError, ConnectionError):
            if isinstance(outcome, bytes):
                raise
            outcomes = [outcome]
    if errors := [each.exception() for each in outcomes if isinstance(each, Failure)]:
        raise root_cause(errors)
    return [pickle.loads(each) for each in outcomes]


def _gatherer(
    given: Launcher, timeout: float | None, stack: contextlib.ExitStack
) -> Callable[[object, Deadline], list[Any]]:
    """A way for all ranks to trade outcomes, apart from the group that their function may close or break."""
    if given.job is None:
        comm = mpi_calls.duplicate("launch", mpi_calls.world(), Deadline(timeout))

        def through_mpi(outcome: object, deadline: Deadline) -> list[Any]:
            from mpi4py.run import set_abort_status

            try:
                outcomes = mpi_calls.gather("launch", comm, outcome, deadline, "finish")
            except TimeoutError:
                set_abort_status(1)  # or MPI's own shutdown would wait for the stuck rank for ever
                raise
            comm.Free()
            return outcomes

        return through_mpi
    group = stack.enter_context(Group.join(f"{given.job}/launch", given.rank, given.size, timeout))

    def through_memory(outcome: object, deadline: Deadline) -> list[Any]:
        (own := MemoryHandle.create(0)).write(pickle.dumps(outcome))
        notices = group._peers.exchange("launch", "outcome", "finish", deadline, None, [own])
        files = {rank: notice.handles[0] for rank, notice in notices.items()} | {given.rank: own}
        return [pickle.loads(files[rank].read()) for rank in range(given.size)]

    return through_memory
