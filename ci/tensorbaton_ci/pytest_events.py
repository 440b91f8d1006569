"""A pytest plugin that tells the command line, one JSON line at a time, how a run is going."""

import json
import os
from collections.abc import Sequence

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tensorbaton").addoption(
        "--tb-events", type=int, metavar="FD", help="used by the commands"
    )


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Events(config.option.tb_events))


class _Events:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._descriptor = descriptor

    def _tell(self, **event: object) -> None:
        with open(self._descriptor, "w", closefd=False) as stream:
            print(json.dumps(event), file=stream)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._tell(total=len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._tell(total=len(ids))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._tell(started=_id(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._tell(failed=_id(report.nodeid), text=report.longreprtext)
        elif report.skipped and isinstance(report.longrepr, tuple):
            self._tell(skipped=_id(report.nodeid), text=report.longrepr[2].removeprefix("Skipped: "))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._tell(finished=_id(nodeid))


def _id(nodeid: str) -> str:
    return nodeid.partition("[")[2].removesuffix("]") or nodeid
