"""The reporter under a launcher. It collects nothing itself: its tests stand for those that the ranks have."""

import atexit
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Generator
from types import FrameType
from typing import Any, BinaryIO, NoReturn

import pytest

from ...workers import channels, launcher
from ...workers.agent import Job, running_mpi
from ...workers.handle import Handle
from ...workers.tree import flush_output
from ...workers.watch import Attendant, JobResult, Limits
from ...workers.worker_set import SHUTDOWN_SECONDS, CannotStart, WorkerSet
from .. import private
from ..results import ResultsPlugin
from .entries import Entry, name_of
from .given import LEAVE_FAILED, Handover
from .marker import REPORTER
from .reporter import ENTRY, Reporter

_RANK_ZERO_GONE = signal.SIGRTMIN + 8
_PLUGIN = __name__.rsplit(".", 2)[0]


def report(handover: Handover, pipe: BinaryIO) -> NoReturn:
    ranks, status = LauncherRanks(handover, pipe.fileno()), int(pytest.ExitCode.INTERNAL_ERROR)
    try:
        with ranks.starting(handover.listener, ranks.launcher_is_leaving):
            pass
        blocked = [f"-pno:{name}" for name in handover.blocked]
        ours = [*blocked, "-p", _PLUGIN, "-o", "required_plugins="]
        status = pytest.main([*ours, *handover.arguments], plugins=[_Session(handover, ranks), ranks])
    except CannotStart as error:
        advice = f"If not all of them run pytest, give it -p no:{_PLUGIN}"
        print(f"ERROR: under the launcher, {error}. {advice}", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    ranks.end(status)


class _Remote(pytest.Item):
    def runtest(self) -> None:
        raise AssertionError("it runs on the ranks")


class _Session:
    def __init__(self, handover: Handover, ranks: "LauncherRanks") -> None:
        self._handover = handover
        self._ranks = ranks
        self._selected: list[Entry] = []
        self._deselected: list[Entry] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, None, None]:
        early_config.known_args_namespace.noconftest = True
        for name in set(self._handover.settings) - set(private.setting_names(early_config)):
            parser.addini(name, "the project's own")
        yield
        args.clear()  # some may be the project's own, and rank 0 has read them all

    def _take_options(self, config: pytest.Config) -> None:
        given, own = self._handover.options, vars(config.option)
        own.update({name: pickle.loads(given[name]) for name in own.keys() & given.keys()})
        own.update(self._handover.seeds, lf=False, failedfirst=False)  # the ranks choose and order the tests

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, int, int]:
        vars(config.option).update(vars(config.known_args_namespace))  # for any that did not pickle
        self._take_options(config)
        if config.option.file_or_dir:
            config.args_source = pytest.Config.ArgsSource.ARGS
        if (config.option.tb_debug_rank or 0) >= self._ranks.size:
            raise pytest.UsageError(f"--tb-debug-rank must be below {self._ranks.size}, the number of ranks")
        self._reporter = Reporter(config, self._ranks, self._handover.launch, self._handover.arguments)
        config.pluginmanager.register(self._reporter, REPORTER)
        return (yield)

    def pytest_report_header(self) -> list[str]:
        parts = ([lines] if isinstance(lines, str) else lines for lines in reversed(self._handover.header))
        return [f"ranks: {self._ranks.size}", *(line for lines in parts for line in lines)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        config = session.config
        collected, self._selected = self._reporter.collect_on_given(session)
        chosen = set(collected.selected)
        self._deselected = [entry for place, entry in enumerate(collected.entries) if place not in chosen]
        # Only tests that run in this process are collected here too.
        files = dict.fromkeys(str(entry.path) for entry in self._selected if entry.plan is None)
        with private.loading_conftests(config), private.replaced(config.option, "pyargs", False):
            session.perform_collect(list(files))
        if files:
            self._take_options(config)
        results: Any = config.pluginmanager.get_plugin(ResultsPlugin.NAME)
        results.collected = collected.checks
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        own = {name_of(item): item for item in items}
        yield

        def item_for(entry: Entry, selected: bool = True) -> pytest.Item:
            item: pytest.Item = _Remote.from_parent(
                session, name=entry.name.case, nodeid=entry.nodeid, path=entry.path
            )
            if selected and entry.plan is None and entry.name in own:
                private.copy_node_id(own[entry.name], item)
                item = own[entry.name]
            item.location, item.stash[ENTRY] = entry.location, entry
            return item

        items[:] = map(item_for, self._selected)
        private.set_collected(session.config, len(items), [item_for(one, False) for one in self._deselected])


class LauncherRanks(WorkerSet):
    """The launcher's ranks. As a plugin, it ends the reporter when they end, and them when it does."""

    def __init__(self, handover: Handover, its_pipe: int) -> None:
        super().__init__(handover.launch.size)
        self._session: pytest.Session | None = None
        self._rank_zero = handover.rank_zero
        self._interruptible = False
        # The launcher's signals do not reach the reporter, so Ctrl-C arrives as the end of rank 0.
        signal.signal(_RANK_ZERO_GONE, self._interrupt)
        channels.signal_on_input(its_pipe, os.getpid(), _RANK_ZERO_GONE)

    def launcher_is_leaving(self) -> bool:
        return os.getppid() != self._rank_zero

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._stop("mpirun has ended the ranks")
        if self._interruptible:
            raise KeyboardInterrupt

    def _stop(self, reason: str) -> None:
        self.usable = self.retired = False
        if self._session:
            self._session.shouldfail = self._session.shouldfail or reason
            # Open MPI stops passing output on about a second from now, and saving timings takes longer.
            private.timings(self._session.config).clear()

    def run(
        self, job: Job, limits: Limits, size: int | None = None, attendant: Attendant | None = None
    ) -> JobResult:
        self._interruptible = False
        return super().run(job, limits, size, attendant)

    def how_it_died(self, handle: Handle) -> str:
        self._stop(f"rank {handle.rank} died, so mpirun is ending the run")
        return "died"

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._interruptible = True
        try:
            return (yield)
        finally:
            self._interruptible = False

    def end(self, status: int) -> NoReturn:
        """Hands the exit status to the ranks, from which the launcher takes it."""
        within = SHUTDOWN_SECONDS * (self._session.config.option.tb_patience if self._session else 1)
        try:
            atexit._run_exitfuncs()
            if mpi := running_mpi():
                mpi.Finalize()
            flush_output()
            if self.handles and (self.usable or self.retired) and (trouble := self.finish(status, within)):
                print(f"ERROR: {trouble}", file=sys.stderr, flush=True)
            self._make_them_leave()
        finally:
            if not self.handles and not self.launcher_is_leaving():  # it is still waiting for the others
                os.kill(self._rank_zero, signal.SIGKILL)
            self.kill()
            os._exit(status)

    def _make_them_leave(self) -> None:
        """Stuck ranks that were killed would give the launcher the status of a crash."""
        staying = [handle for handle in self.handles if handle.local and not handle.gone()]
        files = {path for handle in staying for path in handle.mpi_files()}
        for number in (LEAVE_FAILED, signal.SIGCONT):
            for handle in staying:
                handle.send_signal(number)
        for handle in staying:
            handle.gone(within=2)
        launcher.remove(files)
