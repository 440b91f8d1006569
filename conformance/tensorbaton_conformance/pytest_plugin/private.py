"""Every use of a private name of pytest or its plugins, so that a new release can break only this file."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

import pytest
from _pytest.logging import caplog_handler_key
from _pytest.skipping import evaluate_skip_marks, xfailed_key
from _pytest.tmpdir import tmppath_result_key

# Ranks leave a barrier some microseconds apart. In a calibrated round that has to be a small part.
_SHORTEST_ROUND_SECONDS = 0.005


def is_skipped(item: pytest.Item) -> bool:
    return evaluate_skip_marks(item) is not None


def expected_failure(item: pytest.Item) -> str:
    """Once the test is set up: the reason, if any failure of it is expected."""
    xfail = item.stash.get(xfailed_key, None)
    if xfail is None or xfail.raises or item.config.option.runxfail:
        return ""
    return xfail.reason or "expected to fail"


def function_fixtures_taken(item: Any) -> set[str]:
    """The arguments of the test that are fixtures of its own, and no plain parameters."""
    definitions, parameters = item._fixtureinfo.name2fixturedefs, getattr(item, "callspec", None)
    return {
        name
        for name in item._fixtureinfo.argnames
        if name in definitions and definitions[name][-1].scope == "function"
        if not (
            parameters
            and name in parameters.params
            and definitions[name][-1].func.__module__.startswith("_pytest")
        )
    }


def fixture_modules(item: Any) -> dict[str, list[str]]:
    """For each fixture that the test takes, the modules that define it."""
    info = getattr(item, "_fixtureinfo", None)
    names = info.names_closure if info else ()
    return {
        name: [one.func.__module__ for one in item._fixtureinfo.name2fixturedefs.get(name, ())]
        for name in names
    }


def tear_down(session: pytest.Session, keep_for: pytest.Item | None) -> None:
    """End the fixtures that `keep_for` does not share."""
    session._setupstate.teardown_exact(keep_for)


def lasting_automatic_fixtures(item: Any) -> list[str]:
    """Those that the test gets without asking, and shares with other tests."""
    if not hasattr(item, "_fixtureinfo"):
        return []
    definitions = item._fixtureinfo.name2fixturedefs
    names = item.session._fixturemanager._getautousenames(item)
    return [name for name in names if definitions.get(name) and definitions[name][-1].scope != "function"]


def end_fixture(request: Any) -> None:
    """The one that was given this request, and all that were built on it."""
    request._fixturedef.finish(request)


def setting_names(config: pytest.Config) -> list[str]:
    return list(config._parser._inidict)


@contextlib.contextmanager
def loading_conftests(config: Any) -> Iterator[None]:
    """In a run that began with `--noconftest`."""
    manager = config.pluginmanager
    manager._noconftest = manager._configured = False
    try:
        yield
    finally:
        manager._configured = True


def copy_node_id(item: Any, source: Any) -> None:
    vars(item).update({name: value for name, value in vars(source).items() if name in ("_nodeid", "_id")})


def set_collected(config: pytest.Config, selected: int, deselected: list[pytest.Item]) -> None:
    """What the terminal says was collected."""
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        terminal._numcollected = selected + len(deselected)
        terminal.stats.pop("deselected", None)
        if deselected:
            terminal.pytest_deselected(deselected)


def _coverage(config: pytest.Config) -> Any:
    controller = getattr(config.pluginmanager.get_plugin("_cov"), "cov_controller", None)
    return controller and controller.cov


def save_coverage(config: pytest.Config) -> None:
    """To this process's own file, which pytest-cov in the reporter combines with the rest."""
    if coverage := _coverage(config):
        coverage._collector.flush_data()


def expect_coverage_from_others(config: pytest.Config) -> None:
    if coverage := _coverage(config):
        coverage._warn_no_data = coverage._warn_unimported_source = False


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """An attribute, for a while. An owner that lacks it, such as `None`, stays as it is."""
    with pytest.MonkeyPatch.context() as patch:
        if hasattr(owner, name):
            patch.setattr(owner, name, value)
        yield


def without_mpi_pytest() -> contextlib.AbstractContextManager[None]:
    """It refuses to run a test that lacks its own marker on several ranks."""
    return replaced(sys.modules.get("pytest_mpi.plugin"), "_plugin_in_use", False)


def hypothesis_settings(test: Any) -> Any:
    return getattr(test, "_hypothesis_internal_use_settings", None)


def set_hypothesis_settings(test: Any, settings: Any) -> None:
    getattr(test, "__func__", test)._hypothesis_internal_use_settings = settings


@contextlib.contextmanager
def hypothesis_seeded(seed: int | None) -> Iterator[None]:
    """Also without the constants that it gathers from the modules that this process happens to have imported."""
    core = sys.modules["hypothesis.core"]
    providers = sys.modules.get("hypothesis.internal.conjecture.providers")  # old versions gather none
    with (
        replaced(providers, "_get_local_constants", getattr(providers, "Constants", None)),
        replaced(
            core, "global_force_seed", seed if core.global_force_seed is None else core.global_force_seed
        ),
    ):
        yield


def temporary_folder(config: Any) -> Path | None:
    return config._tmp_path_factory.getbasetemp() if hasattr(config, "_tmp_path_factory") else None


def set_temporary_folder(config: Any, folder: Path) -> None:
    config._tmp_path_factory._basetemp = folder


def swap_terminal(config: pytest.Config, file: TextIO) -> TextIO | None:
    """Send pytest's own output to `file`. Returns where it went before."""
    if not (terminal := config.pluginmanager.get_plugin("terminalreporter")):
        return None
    before: TextIO = terminal._tw._file
    terminal._tw._file = file
    return before


@contextlib.contextmanager
def with_the_terminal(config: pytest.Config) -> Iterator[None]:
    """Between tests pytest's output is not captured, but its input still is."""
    capture: Any = config.pluginmanager.get_plugin("capturemanager")
    if capture:
        capture.suspend_global_capture(in_=True)
    try:
        yield
    finally:
        if capture:
            capture.resume_global_capture()
            capture.suspend_global_capture()


def timings(config: Any) -> list[Any]:
    """What pytest-benchmark will show and save."""
    return config._benchmarksession.benchmarks if hasattr(config, "_benchmarksession") else []


def add_timing(config: pytest.Config, entry: dict[str, Any]) -> None:
    """Add an entry of a benchmark file to the session, as if the fixture had measured it here."""
    from pytest_benchmark.stats import Metadata

    fixture = SimpleNamespace(**entry, cprofile_stats=None, has_error=False)
    timings(config).append(added := Metadata(fixture, entry["stats"]["iterations"], entry["options"]))
    added.stats.data.extend(entry["stats"]["data"])


def only_arguments(config: pytest.Config) -> Any:
    """The options as the command line alone sets them, without `addopts` and `PYTEST_ADDOPTS`."""
    return config._parser.parse_known_args(list(config.invocation_params.args))


def take_over_rounds(benchmark: Any, plain: Callable[..., None], pedantic: Callable[..., Any]) -> None:
    """Have the fixture leave its rounds to these. Each is also given `timer` and `max_time`.

    `plain(run)` calls `run(calls)`, which returns seconds, as often as it likes. `pedantic()` is a context manager
    that gives a function `timed(calls, run)`, through which each of the test's rounds then goes.
    """
    raw_pedantic = benchmark._raw_pedantic
    settings = {"timer": benchmark._timer, "max_time": benchmark._max_time}

    def call(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        runner, stats = benchmark._make_runner(target, args, kwargs), benchmark._make_stats(1)

        def run(calls: int) -> float:
            stats.update((seconds := float(runner(range(calls)))) / calls)
            return seconds

        plain(run, **settings)
        return target(*args, **kwargs)

    def call_pedantic(target: Callable[..., Any], **options: Any) -> Any:
        make_runner, made = benchmark._make_runner, 0

        def make_timed_runner(*what: Any) -> Any:
            nonlocal made
            runner, made = make_runner(*what), made + 1
            if made <= options["warmup_rounds"]:
                return runner
            return lambda loops: timed(options["iterations"], lambda: runner(loops))

        benchmark._make_runner = make_timed_runner
        with pedantic(**settings) as timed:
            return raw_pedantic(target, **options)

    benchmark._raw, benchmark._raw_pedantic = call, call_pedantic
    benchmark.disabled = benchmark.cprofile = False


def synchronise_rounds(
    benchmark: Any,
    line_up: Callable[[], object],
    slowest: Callable[[float], float],
    timing: Callable[[], contextlib.AbstractContextManager[object]],
) -> None:
    """Make each round of the fixture run in `timing`, start after `line_up`, and count as long as `slowest` says."""
    make_runner, calibrate, precision = (
        benchmark._make_runner,
        benchmark._calibrate_timer,
        benchmark._get_precision,
    )

    def make_synchronised_runner(*what: Any) -> Callable[[range | None], Any]:
        runner = make_runner(*what)

        def run_round(loops: range | None) -> Any:
            with timing():
                line_up()
                measured = runner(loops)
            return slowest(measured) if loops else (slowest(measured[0]), measured[1])

        return run_round

    def calibrate_without_warmup(runner: Any) -> Any:
        # That warm-up ends by each rank's own clock. The one after calibration counts rounds.
        warmup, benchmark._warmup = benchmark._warmup, False
        try:
            return calibrate(runner)
        finally:
            benchmark._warmup = warmup

    benchmark._make_runner = make_synchronised_runner
    benchmark._calibrate_timer = calibrate_without_warmup
    benchmark._get_precision = lambda timer: slowest(precision(timer))
    benchmark._min_time = max(benchmark._min_time, _SHORTEST_ROUND_SECONDS)


class Repeater:
    """Runs a test many times, with its fixtures made anew.

    It takes over once the item is on pytest's stack of things to tear down, with no fixture made yet.
    """

    def __init__(self, item: Any) -> None:
        self._item = item
        self._runtest = item.runtest
        self._state = item.session._setupstate
        self._capture = item.config.pluginmanager.getplugin("capturemanager")
        self._used = False
        # pytest's own bookkeeping for a schedule costs as much as a short test, and this kind needs none.
        self._bare = not item.fixturenames and item.cls is None

    def run(self) -> None:
        item = self._item
        if self._used:
            self._forget_output()
        if not self._used:
            self._used = True
            item.setup()
        elif not self._bare:
            item._initrequest()
            item.stash[tmppath_result_key] = {}
            if item.cls is not None:
                vars(item).pop("_instance", None)
                item._obj = None
            self._state.setup(item)
        # A subtest would report itself in every schedule, and keep its failure from the search.
        if hasattr(item, "addSubTest"):
            item.addSubTest = self._add_subtest
        if subtests := item.funcargs.get("subtests"):
            subtests.test = lambda *arguments, **keywords: contextlib.nullcontext()
        self._runtest()
        if errors := vars(item).pop("_excinfo", None):  # unittest's way to fail
            raise errors[0].value

    def _add_subtest(self, case: object, test: object, error: Any) -> None:
        if isinstance(error, tuple):
            self._item._addexcinfo(error)

    def _forget_output(self) -> None:
        if self._capture is not None and self._capture.is_globally_capturing():
            self._capture.read_global_capture()
        if handler := self._item.stash.get(caplog_handler_key, None):
            handler.clear()
        if plugin := self._item.config.pluginmanager.getplugin("logging-plugin"):
            plugin.report_handler.clear()

    def tear_down(self) -> None:
        """Unlike pytest's, it goes on after any exception: one that unwinds a deadlock must not leave a fixture."""
        item = self._item
        if self._bare or item not in self._state.stack:
            return
        finalizers: list[Callable[[], object]] = self._state.stack[item][0]
        for definitions in item._fixtureinfo.name2fixturedefs.values():
            for definition in definitions:
                if definition.cached_result is None:  # its set-up was unwound
                    finalizers += definition._finalizers
                    definition._finalizers.clear()
        errors = []
        while finalizers:
            try:
                finalizers.pop()()
            except BaseException as error:
                errors.append(error)
        del self._state.stack[item]
        if errors:
            raise errors[0]
