"""Sends each test to its ranks, and reports it as one test."""

import collections
import contextlib
import functools
import math
import os
import secrets
import sys
import time
import weakref
from collections.abc import Generator
from contextlib import closing
from typing import Any

import pytest

from ...workers import launcher
from ...workers.pool import RankPool
from ...workers.tree import Surroundings
from ...workers.watch import JobResult, Limits
from ...workers.worker_set import SHUTDOWN_SECONDS, START_SECONDS, CannotStart, WorkerSet
from .. import private
from ..options import options_of
from . import reports, running
from .attendant import GRACE_SECONDS, Attendant
from .entries import Collections, Entry, Name, name_of
from .marker import Plan, asks_for_checks, runs_on_ranks, seeds_of
from .session import Call, Collected, Order
from .spawned import Pytest

ENTRY = pytest.StashKey[Entry]()
"""Under a launcher, what rank 0 says of the test."""
_MARKED_TEST_SECONDS = 120.0
_PROJECTS_ENDING_SECONDS = 600.0
_ALWAYS_REPLACED = 8  # ranks: more than this, and than its cores, would overwhelm the one host


class Reporter:
    def __init__(
        self,
        config: pytest.Config,
        given: WorkerSet | None = None,
        launch: launcher.Launch | None = None,
        arguments: tuple[str, ...] | None = None,
    ) -> None:
        self._config = config
        self.pool = RankPool(config.option.tb_mpiexec, given)
        self._launch = launch
        self._arguments = arguments or tuple(map(str, config.invocation_params.args))
        self._patience: float = config.option.tb_patience
        self._seed = secrets.randbits(32)
        self._collections: weakref.WeakKeyDictionary[WorkerSet, Collections] = weakref.WeakKeyDictionary()
        self._own_cases: dict[tuple[str, ...], set[Name]] = collections.defaultdict(set)
        self._latest: WorkerSet | None = given
        self._in_mpi: weakref.WeakSet[WorkerSet] = weakref.WeakSet()
        self._ranks_imported_mpi = False
        self._late_trouble = self._projects_summary = ""
        if not given:
            config.pluginmanager.register(running)

    # Collecting

    def _call(self, ranks: WorkerSet, method: str, argument: Any, seconds: float) -> JobResult:
        limits = Limits(seconds * self._patience, grace=GRACE_SECONDS * self._patience)
        return ranks.run(
            Call(method, argument), limits, attendant=Attendant(self._config, ranks.size, ranks.size)
        )

    def _collect(self, ranks: WorkerSet, seconds: float) -> JobResult:
        private.expect_coverage_from_others(self._config)
        ran = self._call(ranks, "collect", seeds_of(self._config), seconds)
        self._collections[ranks] = Collections([one.value.entries if one.value else [] for one in ran.ranks])
        return ran

    def collect_on_given(self, session: pytest.Session) -> tuple[Collected, list[Entry]]:
        """What rank 0 has collected, and the tests to run."""
        assert self.pool.given
        ran = self._collect(self.pool.given, math.inf)
        reports.pass_on_exit(ran)
        for report in reports.collection_problems(self._config, ran):
            session.ihook.pytest_collectreport(report=report)
        if ran.troubled():
            self.pool.discard(self.pool.given)
            return Collected(), []
        first: Collected = ran.ranks[0].value
        self._ranks_imported_mpi = first.imported_mpi
        wanted = {one.value.entries[place].name for one in ran.ranks for place in one.value.selected}
        extra = self._collections[self.pool.given].unknown_to_rank_zero()
        return first, [
            *(first.entries[place] for place in first.selected),
            *(e for e in extra if e.name in wanted),
        ]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._own_cases[(name := name_of(item)).function].add(name)

    # One test

    def _plan(self, item: pytest.Item) -> Plan | None:
        """`None` for a test that runs in this process."""
        if ENTRY in item.stash:
            return item.stash[ENTRY].plan
        if not runs_on_ranks(item):
            return None
        with contextlib.suppress(pytest.fail.Exception):  # the ranks report a condition that raises
            # A condition may be about COMM_WORLD, which here has one rank.
            if item.get_closest_marker("skip") or (
                private.is_skipped(item) and "mpi4py.MPI" not in sys.modules
            ):
                return None
        return Plan.of(item)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item) -> bool | None:
        """The ranks set it."""
        return True if self._plan(item) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not (plan := self._plan(item)):
            if (given := self.pool.given) and given.usable and item.stash[ENTRY].needs_ranks:
                with contextlib.suppress(CannotStart):  # the check then says why
                    self._start_mpi(given)
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        ran = None
        try:
            merged, ran = self._run(item, nextitem, plan)
        except (CannotStart, launcher.WrongLauncher) as error:
            merged = [reports.plain_report(item, "setup", str(error)), reports.plain_report(item, "teardown")]
        except pytest.skip.Exception as skip:
            merged = [reports.skip_report(item, str(skip)), reports.plain_report(item, "teardown")]
        self._tear_down(item, nextitem, merged[-1])
        for report in merged:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if ran:
            reports.pass_on_exit(ran)
        return True

    def _start_mpi(self, ranks: WorkerSet) -> None:
        """All must do it together, though a test may use only some, and it is no part of that test's time."""
        if ranks not in self._in_mpi:
            ran = self._call(ranks, "start_mpi", None, START_SECONDS / min(1, self._patience))
            if ran.failed or ran.troubled():
                self.pool.discard(ranks)
                reports.pass_on_exit(ran)
                plain_srun = self._launch and self._launch.family == launcher.SRUN_WITHOUT_MPI
                advice = ", so give srun the --mpi= that it was built for" if plain_srun else ""
                raise CannotStart(f"MPI did not start{advice}:\n{ran.trouble()}")
            self._in_mpi.add(ranks)

    def _needs_mpi(self, plan: Plan, transport: str | None) -> bool:
        if transport == "mpi" or plan.fixtures & {"comm", "session_comm"}:
            return True
        if "group" not in plan.fixtures:
            # With no fixture, only MPI can tell a test its rank.
            in_use = self._ranks_imported_mpi if self._launch else "mpi4py.MPI" in sys.modules
            if plan.size is None:
                return False
            return (plan.size > 1 and not plan.fixtures) or (in_use and not transport)
        if transport:
            return False
        if self._launch:
            return self._launch.family != launcher.SRUN_WITHOUT_MPI and not _why_no_mpi()
        return self._config.option.tb_impl != "reference" and self._usual_transport == "mpi"

    @functools.cached_property
    def _usual_transport(self) -> str:
        from ...runner import Runner

        with closing(Runner(options_of(self._config))) as runner:
            return runner.transport()

    def _ranks_for(self, item: pytest.Item, size: int, mpi: bool) -> WorkerSet:
        given, config = self.pool.given, self._config
        if given and size > given.size:
            pytest.skip(f"needs {size} ranks, and mpirun started {given.size}")
        if mpi and (reason := _why_no_mpi()):
            pytest.skip(f"needs MPI: {reason}")
        if given and given.usable:
            return given
        if (
            self._launch
            and not self._launch.one_host
            and self._launch.size > max(_ALWAYS_REPLACED, os.cpu_count() or 1)
        ):
            item.session.shouldfail = (
                "the launcher's ranks were lost, and are too many to start anew on this host"
            )
            raise CannotStart(item.session.shouldfail)
        shown = config.getoption("capture", "no") == "no"
        # Ranks with one hash seed see a set in one order.
        hashing = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", str(self._seed))}
        surroundings = Surroundings(
            hashing, str(config.invocation_params.dir), shown, keep_temporary_files=True
        )
        program = Pytest(self._arguments, None if given else str(item.path))
        try:
            ranks = self.pool.get(given.size if given else size, mpi or bool(given), surroundings, program)
        except launcher.NoMpi as error:
            if given:
                item.session.shouldfail = f"the launcher's ranks were lost, and new ones need MPI: {error}"
                raise CannotStart(item.session.shouldfail) from None
            pytest.skip(f"needs MPI: {error}")
        if ranks not in self._collections:
            try:
                ran = self._collect(ranks, math.inf if given else START_SECONDS / min(1, self._patience))
            except BaseException:
                self.pool.discard(ranks)
                raise
            problems = reports.collection_problems(config, ran)
            if ran.troubled() or (problems and not self._collections[ranks].has(_name(item))):
                self.pool.discard(ranks)
                if skips := [one for one in problems if one.skipped and not ran.troubled()]:
                    pytest.skip(str(skips[0].longrepr[2]).removeprefix("Skipped: "))  # type: ignore[index]
                raise CannotStart("\n".join(one.longreprtext for one in problems))
        return ranks

    def _disagreement(self, name: Name, plan: Plan, size: int, collected: Collections) -> str:
        theirs = [one.name for one in collected.cases(name) if one.plan and one.plan.size == plan.size]
        own = self._own_cases[name.function]
        if not self._launch and (not collected.has(name) or (own and set(theirs) - own)):
            cases = ", ".join(one.case for one in theirs[:8]) or "no such test"
            return (
                f"The tests differ: the ranks collected {cases}, and pytest alone something else. Parameters must "
                "not depend on chance, on the order of a set or on the size of COMM_WORLD. For the last, run "
                f"mpirun -n {size} pytest."
            )
        return "" if self._config.option.tb_differing_parameters else collected.disagreement(name, size)

    def _run(
        self, item: pytest.Item, nextitem: pytest.Item | None, plan: Plan
    ) -> tuple[list[pytest.TestReport], JobResult]:
        if plan.problem:
            raise CannotStart(plan.problem)
        config, name, marked = self._config, _name(item), plan.size is not None
        size = plan.size or (self._launch.size if self._launch else 1)
        transport = plan.transport or options_of(config).asked_transport if marked or plan.fixtures else None
        comm = self._needs_mpi(plan, transport)
        check = plan.check and comm if marked else plan.check is None and asks_for_checks(config)
        if check and not marked and (reason := _why_no_mpi()):
            raise CannotStart(f"MPI's rules cannot be checked: {reason}")
        mpi = comm or bool(check) or (not marked and config.option.tb_unbuffered)
        self._latest = ranks = self._ranks_for(item, size, mpi)
        collected = self._collections[ranks]
        if problem := self._disagreement(name, plan, size, collected):
            raise CannotStart(problem)
        if mpi:
            self._start_mpi(ranks)
        if temporary := private.temporary_folder(config):
            (temporary / running.SHARED).mkdir(exist_ok=True)
        names_of = functools.partial(collected.names, by_order=config.option.tb_differing_parameters)
        names = names_of(name)
        following = names_of(_name(nextitem)) if nextitem and collected.has(_name(nextitem)) else None
        order = Order(names, following, size, marked, comm, bool(check), transport, temporary, self._seed)
        timeout = (
            plan.timeout or config.option.tb_ranks_timeout or (_MARKED_TEST_SECONDS if marked else math.inf)
        )
        if config.option.tb_debug_rank is not None:
            timeout = math.inf
        attendant, began, sound = Attendant(config, ranks.size, size), time.monotonic(), False
        try:
            limits = Limits(timeout * self._patience, grace=GRACE_SECONDS * self._patience)
            ran = ranks.run(Call("run", order), limits, attendant=attendant)
            merged = reports.merged_reports(item, ran, attendant, marked, time.monotonic() - began)
            went_wrong = ran.failed or attendant.judge.finding or any(map(reports.went_wrong, merged))
            sound = ranks.usable and (not went_wrong or (bool(self._launch) and self._left_nothing(ranks)))
        finally:
            if not sound:
                self._give_up(ranks)
        reports.repeat_warnings(config, item.nodeid, ran)
        if (timing := ran.ranks[0].value) and not any(report.failed for report in merged):
            own = {"params": item.callspec.params} if hasattr(item, "callspec") else {}
            private.add_timing(config, {"fullname": item.nodeid, **timing, **own})
        return merged, ran

    def _left_nothing(self, ranks: WorkerSet) -> bool:
        """What a failed test has left on COMM_WORLD would pair up with the next test's calls."""
        ran = self._call(ranks, "lasting_state", None, SHUTDOWN_SECONDS)
        if ran.troubled() or any(one.value[1] for one in ran.ranks):
            return False
        counts = {count for one in ran.ranks for count in one.value[0].items()}
        return len(counts) == len(dict(counts))

    def _give_up(self, ranks: WorkerSet) -> None:
        if ranks.usable and self.pool.given is ranks:
            self._call(ranks, "end_fixtures", None, SHUTDOWN_SECONDS)
            ranks.retired, ranks.usable = ranks.usable, False
            if ranks.retired:
                return
        self.pool.discard(ranks)

    def _tear_down(self, item: pytest.Item, nextitem: pytest.Item | None, report: pytest.TestReport) -> None:
        """Ends the ranks of a finished file, and the fixtures that earlier plain tests kept for this item."""
        last_of_file = nextitem is None or nextitem.path != item.path
        if last_of_file and not self._launch and (trouble := self._dismiss()):
            reports.add_failure(report, "shutdown", trouble)
        call = pytest.CallInfo.from_call(
            lambda: private.tear_down(item.session, nextitem), "teardown", KeyboardInterrupt
        )
        if call.excinfo:
            reports.add_failure(report, "fixtures of the other tests", str(call.excinfo.getrepr()))

    # The end

    def _dismiss(self) -> str:
        return self.pool.dismiss(SHUTDOWN_SECONDS * self._patience)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        troubles = [self._end_project(session) if self._launch else "", self._dismiss()]
        given = self.pool.given
        if given and not (given.usable or given.retired) and session.exitstatus == pytest.ExitCode.OK:
            troubles.append("the launcher's ranks are stuck, and can only be ended with a status of failure")
        self._late_trouble = "\n".join(filter(None, troubles))
        if self._late_trouble and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        return (yield)

    def _end_project(self, session: pytest.Session) -> str:
        """Its conftests' last hooks run on the ranks."""
        ranks = self._latest if self._latest and self._latest.usable else self.pool.given
        if not (ranks and ranks in self._collections and (ranks.usable or ranks.retired)):
            return ""
        ran = self._call(ranks, "end", (status := int(session.exitstatus)), _PROJECTS_ENDING_SECONDS)
        ranks.retired = False  # running a job has told anew whether they are usable
        reports.repeat_warnings(self._config, "", ran)
        endings = [one.value for one in ran.ranks if one.value]
        changed = [ending[0] for ending in endings if ending[0] != status]
        # A hook may excuse a run without tests. It cannot excuse another rank's failure, which it has not seen.
        if changed and (max(changed) or len(changed) == ranks.size):
            session.exitstatus = max(changed)
        self._projects_summary = "".join(ending[1] for ending in endings[:1])
        return ran.trouble()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write(self._projects_summary)
        if self._late_trouble:
            terminalreporter.line(f"ERROR: {self._late_trouble}", red=True)
        if self.pool.replaced_given:
            terminalreporter.line(
                "A failure left the launcher's ranks stuck or out of step. Later tests ran on new ranks on this host."
            )


def _name(item: pytest.Item) -> Name:
    return item.stash[ENTRY].name if ENTRY in item.stash else name_of(item)


@functools.cache
def _why_no_mpi() -> str:
    try:
        launcher.library_vendor()
    except launcher.NoMpi as error:
        return str(error)
    return ""
