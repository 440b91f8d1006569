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
    """Call `fn(group, *args)` on several ranks, and wait until they have exited.

    Under mpirun, srun or torchrun the ranks are the launcher's tasks. Otherwise they are started here. After a
    failure or the timeout, the other ranks get 2 s to finish, then `KeyboardInterrupt`, and 2 s later SIGKILL. They
    also end on Ctrl-C, and when their parent is killed.

    Args:
        fn: It may be a lambda or a closure.
        ranks: How many ranks.
        timeout: Seconds for each wait of the group, and for the whole run of ranks that are started here. By default
            each wait has 300 s, and the run has no limit. `None` lifts all limits.
        start_method: "fork" or "spawn". Ranks are forked, also after PyTorch has computed, unless this process has
            started CUDA, has imported JAX or TensorFlow, or has a GNU OpenMP from before GCC 9. Those do not survive
            a fork. A spawned rank imports the main module, so guard its work with `if __name__ == "__main__":`.

    Returns:
        The results in rank order; under a launcher, on every rank. They are pickled by value, PyTorch's tensors too.
            Only storages and their arrays come back by reference.

    Raises:
        Exception: The first that is not a consequence of another. Its `__cause__` has the rank and its traceback.
        PeerLost: A rank died.
        TimeoutError: The run took too long. The message shows where each rank was, even a stopped one.
        ValueError: A launcher started another number of tasks.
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
