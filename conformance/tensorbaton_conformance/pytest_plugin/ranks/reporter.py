"""Sends each rank test to its ranks, and reports it as one test."""

import functools
import time
from collections.abc import Generator
from contextlib import closing

import pytest

from ...workers import launcher
from ...workers.pool import RankPool
from ...workers.tree import Surroundings
from ...workers.watch import Limits
from ...workers.worker_set import SHUTDOWN_SECONDS, CannotStart
from .. import private
from ..options import options_of
from . import reports
from .marker import RANK_SESSION, Wanted, runs_on_ranks
from .session import Collection, ItemJob, item_key


class Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.pool = RankPool(config.option.tb_mpiexec)
        self._shutdown_seconds = SHUTDOWN_SECONDS * config.option.tb_patience
        self._late_trouble = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not runs_on_ranks(item) or self._config.pluginmanager.has_plugin(RANK_SESSION):
            return None
        try:
            if private.is_skipped(item):
                return None
            wanted = Wanted.by(next(item.iter_markers("ranks")))
            size, transport = wanted.of(item)
            transport = transport or options_of(self._config).asked_transport
            mpi = transport == "mpi" or self._needs_mpi(item, transport)
            if reason := self._skip_reason(size, mpi):
                item.add_marker(pytest.mark.skip(reason=reason))
                return None
        except (ValueError, launcher.WrongLauncher, pytest.fail.Exception) as error:
            problem = str(error)
        else:
            problem = ""
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            if problem:
                raise CannotStart(problem)
            timeout = wanted.timeout or self._config.option.tb_ranks_timeout
            merged = self._run(item, nextitem, size, transport, mpi, timeout)
        except (CannotStart, pytest.fail.Exception) as error:  # the second is pytest-timeout's
            merged = [reports.plain_report(item, "setup", str(error)), reports.plain_report(item, "teardown")]
        self._tear_down(item, nextitem, merged[-1])
        for report in merged:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _needs_mpi(self, item: pytest.Item, transport: str | None) -> bool:
        """A test that takes none of the fixtures can only find its rank through MPI."""
        names = getattr(item, "fixturenames", ())
        if "comm" in names or not {"group", "tb_rank"}.intersection(names):
            return True
        if transport or "group" not in names or self._config.option.tb_impl == "reference":
            return False
        return self._usual_transport == "mpi"

    @functools.cached_property
    def _usual_transport(self) -> str:
        from ...runner import Runner

        with closing(Runner(options_of(self._config))) as runner:
            return runner.transport()

    def _skip_reason(self, size: int, mpi: bool) -> str | None:
        given = self.pool.given
        if given and size > given.size:
            return f"needs {size} ranks, and mpirun started {given.size}"
        if mpi and not (given and given.usable):
            try:
                launcher.launch_command(self.pool.mpiexec)
            except launcher.NoMpi as error:
                return f"needs MPI: {error}"
        return None

    def _run(
        self,
        item: pytest.Item,
        nextitem: pytest.Item | None,
        size: int,
        transport: str | None,
        mpi: bool,
        timeout: float,
    ) -> list[pytest.TestReport]:
        config = self._config
        invocation = config.invocation_params
        shown = config.getoption("capture", "no") == "no"
        surroundings = Surroundings(cwd=str(invocation.dir), show_output=shown, keep_temporary_files=True)
        shared = set(nextitem.listchain()) if nextitem else set()
        job = ItemJob(
            item_key(item),
            item.path,
            transport,
            keep=sum(node in shared for node in item.listchain()),
            temporary=private.temporary_folder(config),
        )
        ranks = self.pool.get(
            size, mpi, surroundings, Collection(tuple(map(str, invocation.args)), str(item.path))
        )
        failed = True
        try:
            began = time.monotonic()
            ran = ranks.run(job, Limits(timeout * config.option.tb_patience), size)
            merged = reports.merged_reports(item, ran, time.monotonic() - began)
            failed = bool(ran.failed) or not ranks.usable
        finally:
            if failed:
                self.pool.discard(ranks)
        reports.repeat_warnings(item, ran)
        if (timing := ran.ranks[0].value) and not any(report.failed for report in merged):
            params = item.callspec.params if hasattr(item, "callspec") else None
            private.add_timing(config, {"fullname": item.nodeid, **timing, "params": params})
        return merged

    def _tear_down(self, item: pytest.Item, nextitem: pytest.Item | None, report: pytest.TestReport) -> None:
        """Ends the ranks of a finished file, and the fixtures that earlier plain tests kept for this item."""
        last_of_file = nextitem is None or nextitem.path != item.path
        if last_of_file and (trouble := self.pool.dismiss(self._shutdown_seconds)):
            reports.add_failure(report, "shutdown", trouble)
        call = pytest.CallInfo.from_call(
            lambda: private.tear_down(item.session, nextitem), "teardown", KeyboardInterrupt
        )
        if call.excinfo:
            reports.add_failure(report, "fixtures of the other tests", str(call.excinfo.getrepr()))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self._late_trouble = self.pool.dismiss(self._shutdown_seconds)
        if self._late_trouble and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._late_trouble:
            terminalreporter.line(f"ERROR: {self._late_trouble}", red=True)
        if self.pool.replaced_given:
            terminalreporter.line(
                "The ranks that mpirun started were lost. Later rank tests ran on new ranks on this host."
            )
