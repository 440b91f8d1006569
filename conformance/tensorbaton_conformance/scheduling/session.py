"""Takes control of the process's threads, runs a function under one schedule after another, and gives it back."""

import contextlib
import gc
import logging
import math
import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Self

from . import descriptors, locks, starting, timing, unsteered
from .clock import SECOND
from .diagnosis import AFTER_THE_TEST
from .leftovers import Leftovers, is_idle_worker, is_pool_worker
from .outside import Outside
from .pacing import settle
from .runs import Run
from .schedule import Conditions
from .scheduler import Hook, Scheduler
from .strategies import Strategy
from .threads import INPUT, Abort, Managed, Wait, get_ident, managed
from .tracing import Tracer
from .watchdog import Watchdog
from .watching import Watched

_open: list["Session"] = []


class Session:
    """`watch`, `always_watch`: see `Watched`. `roots`: objects that outlive a schedule, besides modules.

    `early_timeouts` may be a number of seconds, and then longer timeouts never run out early.
    Without `awaits_threads`, threads that outlast the function need not end, whether they are daemons or not.
    `teardown` follows each call of the function, under the same schedule.
    `escapes` says which of the function's exceptions end the whole search, as `KeyboardInterrupt` does.
    """

    def __init__(
        self,
        watch: Iterable[str] = (),
        *,
        always_watch: Iterable[str] = (),
        early_timeouts: bool | float = False,
        awaits_threads: bool = True,
        roots: Iterable[object] = (),
        teardown: Callable[[], object] = lambda: None,
        escapes: Callable[[BaseException], bool] = lambda error: False,
    ) -> None:
        self._watched = Watched(watch, always_watch)
        self._early_timeouts = math.inf if early_timeouts is True else early_timeouts * SECOND
        self._awaits_threads, self._teardown, self._escapes = awaits_threads, teardown, escapes
        self._leftovers = Leftovers(roots)
        self._kept: list[Managed] = []
        self._undo = ExitStack()
        self._pid = os.getpid()
        self._seeded: list[object] = []

    def __enter__(self) -> Self:
        undo = self._undo
        with ExitStack() as on_error:
            on_error.callback(undo.close)
            if (outer := managed.pop(get_ident(), None)) is not None:
                if len(outer.scheduler.threads) > 1:
                    managed[outer.ident] = outer
                    raise RuntimeError("a search cannot begin while threads of another are running")
                undo.callback(managed.__setitem__, outer.ident, outer)
            elif _open:
                raise RuntimeError("another thread of this process is running a search")
            else:
                for module in (locks, timing, descriptors, starting):
                    module.install(undo)
                undo.callback(gc.unfreeze)
                gc.freeze()  # so that collecting between schedules costs little
            _open.append(self)
            undo.callback(_open.pop)
            self._main = Managed(None, threading.current_thread())
            self._main.ident = get_ident()
            self._main.thread._set_native_id()  # type: ignore[attr-defined]  # a fork leaves it that of the parent
            self.outside = Outside({self._main.ident, *unsteered.idents()})
            self.scheduler = scheduler = Scheduler(self._watched, self.outside, self._early_timeouts)
            self._main.scheduler = scheduler
            self._tracer = Tracer(self._watched, scheduler.step, undo)
            self._watchdog = Watchdog(scheduler)
            undo.callback(self._watchdog.stop)
            scheduler.start_tracing, scheduler.stop_tracing = self._start_tracing, self._tracer.stop_here
            self._kept = unsteered.claim(scheduler)
            undo.callback(self._set_free)
            on_error.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    @property
    def files(self) -> set[str]:
        """Those in which threads could switch."""
        names = {table.code.co_filename for table in self._watched.tables.values() if table}
        return {name for name in names if not name.startswith("<")}

    def _start_tracing(self) -> None:
        gc.disable()  # finalizers would run at moments that do not repeat
        self._watchdog.start()
        self._tracer.start_here()

    def _set_free(self) -> None:
        for thread in self._kept:
            unsteered.set_free(thread)

    def run(
        self,
        function: Callable[[], object],
        strategy: Strategy | None = None,
        conditions: Conditions | None = None,
        hook: Hook | None = None,
    ) -> Run:
        """Call `function` in this thread, under one schedule: the plain one unless `strategy` says otherwise.

        `hook` is called before every place of watched code, in the thread that has reached it. It may raise, as a
        signal handler would, or call the code under test, as a finalizer would.
        """
        scheduler, main = self.scheduler, self._main
        conditions = conditions or Conditions()
        self._seed(conditions.seed)
        collects = gc.isenabled()
        scheduler.clock.catch_up()
        self.outside.own_descriptors.clear()
        run = scheduler.begin(main, strategy or Strategy(), conditions, hook)
        holding = [holder for _, holder, _ in scheduler.holders.values()]
        for thread in self._kept:
            if self._leftovers.may_be_replaced(thread) and thread not in holding:
                scheduler.frozen.append(thread)
            else:
                scheduler.inherit(thread)
        managed[main.ident] = main
        try:
            try:
                self._call(function)
            finally:
                if os.getpid() == self._pid:
                    self._call(self._teardown)
            self._let_finish()
        finally:
            try:
                if os.getpid() == self._pid:
                    self._clear_up(run)
            finally:
                managed.pop(main.ident, None)
                self._tracer.stop_here()
                self._kept = scheduler.threads[1:] + scheduler.dormant + scheduler.frozen
                if collects:
                    gc.enable()
                scheduler.running, scheduler.tracing, main.error = None, False, None
        if run.failure is not None and self._escapes(run.failure.error):  # from another thread
            raise run.failure.error
        return run

    def _call(self, function: Callable[[], object]) -> None:
        try:
            function()
        except BaseException as error:
            if os.getpid() != self._pid or isinstance(error, KeyboardInterrupt) or self._escapes(error):
                self.scheduler.stop_recording()
                raise
            self.scheduler.fail(self._main, error)

    def _seed(self, seed: int) -> None:
        if seed:
            generators = [(random.getstate, random.setstate, random.seed)]
            if (numpy := sys.modules.get("numpy.random")) is not None:
                generators.append((numpy.get_state, numpy.set_state, numpy.seed))
            for get_state, set_state, set_seed in generators:
                if set_seed not in self._seeded:
                    self._seeded.append(set_seed)
                    self._undo.callback(set_state, get_state())
                set_seed(seed)

    def _let_finish(self) -> None:
        """As the interpreter would before it exits, wait for the threads that are no daemons."""
        scheduler = self.scheduler
        try:
            scheduler.point(self._main, "returning", shared=False)
            while len(scheduler.threads) > 1 and scheduler.run.failure is None:
                settle()
                awaited = [thread for thread in scheduler.threads[1:] if self._is_awaited(thread)]
                self._main.inside = True
                # One that a module or a fixture still has may be stopped later, unless it waits for a lock.
                for thread in self._leftovers.owned(awaited):
                    if not self._waits_for_lock(thread) and not is_pool_worker(thread):
                        awaited.remove(thread)
                self._main.inside = False
                if not awaited:
                    return
                gc.collect()  # a finalizer may be what stops them
                wait = Wait(AFTER_THE_TEST, lambda: not any(map(self._is_awaited, awaited)))  # noqa: B023
                scheduler.wait(self._main, wait)
        except Abort:
            pass

    def _is_awaited(self, thread: Managed) -> bool:
        return self._awaits_threads and not (thread.done or thread.thread.daemon or is_idle_worker(thread))

    def _waits_for_lock(self, thread: Managed) -> bool:
        held = self.scheduler.holders.get(id(thread.wait.target)) if thread.wait else None
        return held is not None and held[1] is not thread

    def _clear_up(self, run: Run) -> None:
        scheduler, main = self.scheduler, self._main
        scheduler.stop_recording()
        self._leftovers.count(scheduler.origins)
        main.error, main.inside = None, False
        with contextlib.suppress(Abort):
            if any(map(is_pool_worker, scheduler.threads)):
                gc.collect()  # a pool that was dropped sends its workers home
            if len(scheduler.threads) > 1:
                settle()
        if len(scheduler.threads) > 1 or scheduler.dormant or scheduler.frozen:
            self._unwind(failed=run.failure is not None)
        for key, (lock, holder, _) in list(scheduler.holders.items()):
            if holder.done or holder is main:
                del scheduler.holders[key]
                if run.failure is not None or holder.doomed:
                    locks.force_open(lock)
        self.outside.threads_ran()

    def _unwind(self, failed: bool) -> None:
        scheduler, main = self.scheduler, self._main
        main.inside = True
        for thread in scheduler.take_those_away():
            self.outside.add_thread(thread.thread)
        unwanted = self._leftovers.unwanted(scheduler.threads[1:] + scheduler.dormant + scheduler.frozen)
        had_descriptors = any(thread.wait and thread.wait.action == INPUT for thread in unwanted)
        for thread in unwanted:
            thread.doomed = True
            for group in (scheduler.dormant, scheduler.frozen):
                if thread in group:
                    group.remove(thread)
                    scheduler.threads.append(thread)
        for thread in scheduler.threads[1:]:
            in_a_job = is_pool_worker(thread) and self._is_awaited(thread)
            if thread.doomed or (failed and (in_a_job or self._waits_for_lock(thread))):
                thread.error, thread.wait = Abort(), None
        main.inside = False
        with _hushed(), contextlib.suppress(Abort):
            settle()
            scheduler.wait(
                main, Wait(AFTER_THE_TEST, lambda: all(each.done or each.away for each in unwanted))
            )
            if had_descriptors:
                unwanted.clear()
                gc.collect()


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """Threads that we unwind leave workers dead and loops open. That is not the test's doing, so it goes unsaid."""
    level, hook = logging.root.manager.disable, sys.unraisablehook
    logging.disable()
    sys.unraisablehook = lambda unraisable: None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
        sys.unraisablehook = hook
