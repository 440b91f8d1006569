"""The op that callers hold. Each call works in a workspace of its own, so calls share nothing they write."""

import functools
import os
from collections import deque
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._device import CPU, Device
from .._engine import Engine
from .._errors import Closed
from .._scopes import placement
from . import blas
from .backend import Array, Backend, Binding
from .plan import Plan
from .planner import Planner
from .program import Program

if TYPE_CHECKING:
    from concurrent.futures import Future


class Op:
    """Runs a program for any number of threads at once. A subclass's `__init__` supplies the program."""

    _program: Program

    def __init__(
        self,
        static_alloc: bool,
        static_shape: bool,
        engine: Engine | None,
        device: Device | str | None,
        name: str | None,
        threads: int | None,
    ) -> None:
        self.name, self.device = placement(name, device, "cached_op")
        self._expect("static_alloc", static_alloc, (int, np.bool_), "True or False")
        self._expect("static_shape", static_shape, (int, np.bool_), "True or False")
        self._expect("engine", engine, (Engine, type(None)), "an Engine or None")
        self._expect("threads", threads, (int, np.integer, type(None)), "a number of threads or None")
        if threads is not None and threads < 1:
            raise ValueError(f"{self}: threads must be 1 or more, or None for all idle cores, not {threads}")
        self.threads = threads and int(threads)
        self.static_alloc, self.static_shape = bool(static_alloc or static_shape), bool(static_shape)
        self._engine = engine
        self._backend, self._planner = Backend(), Planner
        if self.device != CPU:
            from .gpu import GpuBackend, GpuPlanner

            self._backend, self._planner = GpuBackend(self.device, str(self)), GpuPlanner
        # Shared with clones. Each change to it is one atomic call, so it needs no lock.
        self._idle: deque[tuple[Array, Binding | None]] = deque(maxlen=blas.MAX_CALLERS)
        self._start()

    def _start(self) -> None:
        """The state that clones do not share. Each change to it is one atomic call, so it needs no lock."""
        self._closed = False
        self._own_engines: dict[int, Engine] = {}  # by process, since workers do not survive a fork

    @property
    def inputs(self) -> list[str]:
        """The keywords that each call needs."""
        return list(self._program.inputs)

    def __call__(self, /, **inputs: ArrayLike) -> list[Array]:
        """Run the op in this thread.

        Args:
            **inputs: An array for each name in `inputs`. Shapes may change from call to call. The arrays must
                be floating-point, unless the graph uses them as indices. Labels may be passed, and are ignored.

        Returns:
            A new float32 array in C order for each output. On a GPU these are CuPy arrays.

        Raises:
            ValueError: An input is missing or unknown, a shape does not fit, or the call would pass a limit
                on size. The op still works afterwards.
            TypeError: An input has the wrong kind of element.
            RuntimeError: The op is on a GPU, and CuPy, the driver or that GPU is missing.
            Closed: The op is closed.
        """
        return self._run(*self._planned(inputs))

    def submit(self, /, **inputs: ArrayLike) -> "Future[list[Array]]":
        """Check and copy the inputs, and queue the call on the op's engine.

        Args:
            **inputs: The same arrays as for a call. You may change them as soon as this returns.

        Returns:
            A future for the list of outputs. An error that comes while the call runs goes to the future.

        Raises:
            ValueError: An input is missing or unknown, or a shape does not fit.
            TypeError: An input has the wrong kind of element.
            Closed: The op or its engine is closed.
        """
        from concurrent.futures import Future

        plan, arrays = self._planned(inputs)
        call = self._backend.deferred(functools.partial(self._run, plan), arrays)
        future: Future[list[Array]] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    outputs = call()
                except BaseException as error:
                    future.set_exception(error)
                else:
                    future.set_result(outputs)

        engines, process = self._own_engines, os.getpid()
        (self._engine or engines.get(process) or engines.setdefault(process, Engine())).push(run)
        return future

    def clone(self) -> Self:
        """Make another op with the same settings, without copying anything large.

        Returns:
            An op that shares this one's parameters, plans and idle workspaces. Each is closed by itself.

        Raises:
            Closed: The op is closed.
        """
        self._require_open()
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        clone._start()
        return clone

    def close(self, timeout: float | None = None) -> None:
        """Refuse new calls, finish those queued on the op's own engine, and free the idle workspaces.

        An engine that was passed to the op is left open, and is not waited for. Closing twice is harmless.

        Args:
            timeout: How many seconds to wait for the queued calls. The default is to wait until they finish.

        Raises:
            TimeoutError: The queued calls did not finish in time.
        """
        self._closed = True
        if engine := self._own_engines.get(os.getpid()):
            engine.close(timeout)
        self._idle.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return f"cached op {self.name!r} on {self.device}"

    def __repr__(self) -> str:
        return f"<{self}>"

    def __reduce__(self) -> Any:
        raise TypeError(f"{self} cannot be copied or pickled: use clone(), or send its graph and params")

    def _expect(self, argument: str, value: object, kinds: tuple[type, ...], expected: str) -> None:
        if not isinstance(value, kinds):
            raise TypeError(f"{self}: {argument} must be {expected}, not {value!r:.80}")

    def _require_open(self) -> None:
        if self._closed:
            raise Closed(f"{self} is closed")

    def _named(self, error: Exception) -> Exception:
        return (TypeError if isinstance(error, TypeError) else ValueError)(f"{self}: {error}")

    def _planned(self, inputs: dict[str, Any]) -> tuple[Plan, list[Array]]:
        self._require_open()
        try:
            arrays = self._program.arguments(inputs)
            return self._program.plan(arrays, self.threads), arrays
        except (TypeError, ValueError) as error:
            raise self._named(error) from None

    def _run(self, plan: Plan, arrays: list[Array]) -> list[Array]:
        if not plan.uses_threads:
            return self._execute(plan, arrays)
        return blas.single_threaded(self._execute, plan, arrays, threads=self.threads)

    def _execute(self, plan: Plan, arrays: list[Array]) -> list[Array]:
        memory, binding = self._workspace(plan)
        outputs = self._backend.run(binding, arrays)
        small = plan.nbytes <= self._backend.small_workspace_bytes
        if (small or self.static_alloc) and not self._closed:
            self._idle.append((memory, binding if small or self.static_shape else None))
        return outputs

    def _workspace(self, plan: Plan) -> tuple[Array, Binding]:
        try:
            memory, binding = self._idle.pop()
        except IndexError:
            pass
        else:
            if binding is not None and binding.plan is plan:
                if self.static_shape and not binding.reused:
                    binding = self._backend.for_reuse(binding)
                return memory, binding
            if memory.nbytes >= plan.nbytes:
                return memory, plan.bind(self._backend, memory)
            del memory, binding  # before its replacement is allocated
        memory = self._backend.allocate(plan.nbytes)
        return memory, plan.bind(self._backend, memory)
