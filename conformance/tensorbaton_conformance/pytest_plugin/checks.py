"""Checks as ordinary pytest items."""

import fcntl
import json
from pathlib import Path
from typing import Any

import msgspec
import pytest

from tensorbaton import FormatError

from ..registry import Check, load_checks
from ..results import BrokenRun, Result, Status
from ..suite import Suite, selected_checks
from . import private
from .options import options_of
from .ranks.hooks import pool_of
from .results import RECORD, ResultsPlugin

_SUITE = pytest.StashKey[Suite | str]()


class _SharedSuite(Suite):
    """Of xdist's workers, whichever first needs a basic check runs it, and the others read its result."""

    folder: Path | None = None

    def first_run(self, check: Check) -> Result:
        if not (check.basic and self.folder):
            return super().first_run(check)
        with (self.folder / f"{check.id}.json").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if stored := file.read():
                return msgspec.convert(json.loads(stored), Result)
            result = super().first_run(check)
            file.write(json.dumps(msgspec.to_builtins(result)).encode())
            return result


def parametrize(metafunc: pytest.Metafunc) -> None:
    try:
        checks = selected_checks(options_of(metafunc.config))
    except BrokenRun:
        checks = load_checks()  # the first item stops the run and says why
    plugin: Any = metafunc.config.pluginmanager.get_plugin(ResultsPlugin.NAME)
    plugin.collected = [check.id for check in checks]
    on_ranks = pytest.mark.ranks(once=True)
    items = [pytest.param(one, id=one.id, marks=on_ranks if one.ranks else ()) for one in checks]
    metafunc.parametrize("check", items)


def run_as_test(request: pytest.FixtureRequest, check: Check) -> None:
    """Run a check, record its result, and end the pytest item to match."""
    try:
        suite = _suite(request.session)
        result = suite.run(check)
    except (BrokenRun, FormatError, OSError) as error:
        request.config.stash[_SUITE] = request.session.shouldstop = str(error)
        request.node.stash[RECORD] = {"error": str(error)}
        pytest.skip("the run is broken")
    causes = suite.held_back_by(check) if result.status is Status.NOT_RUN else ()
    about = {"description": suite.runner.description, "device": suite.runner.device}
    request.node.stash[RECORD] = msgspec.to_builtins({"results": [result, *causes], **about})
    if result.status.is_failure:
        pytest.fail(f"{check.id}: {result.status}\n{result.detail}", pytrace=False)
    if result.status is Status.KNOWN:
        pytest.xfail(suite.known[check.id].reason)
    if not result.status.ran:
        pytest.skip(f"{result.status}: {result.detail}")


def _suite(session: pytest.Session) -> Suite:
    config, options = session.config, options_of(session.config)
    if _SUITE not in config.stash:
        selected_checks(options)
        made = config.stash[_SUITE] = _SharedSuite(options, pool_of(config))
        config.add_cleanup(made.close)
        if hasattr(config, "workerinput") and (own := private.temporary_folder(config)):
            made.folder = own.with_name(f"checks-{config.workerinput['testrunuid']}")
            made.folder.mkdir(exist_ok=True)
        given = (item.callspec.params.get("check") for item in session.items if hasattr(item, "callspec"))
        made.selected = [check for check in given if isinstance(check, Check)]
    if isinstance(suite := config.stash[_SUITE], str):
        raise BrokenRun(suite)
    return suite
