"""pdb on a rank, with the reporter's terminal."""

import contextlib
import functools
import io
import pdb
import sys
from collections.abc import Generator, Iterator
from types import FrameType
from typing import Any

import pytest

from ...workers.agent import Rank
from .. import private


class _Terminal(io.TextIOBase):
    def __init__(self, rank: Rank) -> None:
        self._rank = rank

    def write(self, text: str) -> int:
        self._rank.note("print", text)
        return len(text)

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return str(self._rank.ask("read"))


class _Pdb(pdb.Pdb):
    def do_EOF(self, arg: str) -> bool | None:  # noqa: N802
        """With no more input, the test goes on and has its usual outcome."""
        self.message("")
        return self.do_continue("")

    def do_quit(self, arg: str) -> bool:
        super().do_quit(arg)
        pytest.exit("Quitting debugger")

    do_q = do_exit = do_quit


class Debugger:
    """A plugin that takes the place of pytest's own. In each test, one rank gets the prompt and the others go on."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._rank: Rank | None = None
        self._after_failures = config.getoption("usepdb", False)
        self._from_the_start = config.getoption("trace", False)
        self.expected = (
            self._after_failures or self._from_the_start or config.option.tb_debug_rank is not None
        )
        config.option.usepdb = config.option.trace = False

    @contextlib.contextmanager
    def serving(self, rank: Rank) -> Iterator[None]:
        chosen = (
            self._config.option.tb_debug_rank == rank.rank and self._config.getoption("capture", "no") == "no"
        )
        self._rank = rank
        with (
            private.replaced(pdb, "set_trace", self._set_trace),
            private.replaced(pytest, "set_trace", self._set_trace),
            private.replaced(sys if chosen else None, "stdin", _Terminal(rank)),
        ):
            try:
                yield
            finally:
                self._rank = None

    def _open(self, why: str, details: str = "") -> pdb.Pdb | None:
        if not (self._rank and self._rank.ask("debug", why, details)):
            return None
        terminal: Any = _Terminal(self._rank)
        debugger = _Pdb(stdin=terminal, stdout=terminal, nosigint=True)
        self._config.hook.pytest_enter_pdb(config=self._config, pdb=debugger)
        return debugger

    def _set_trace(self, *arguments: object, header: str | None = None, **keywords: object) -> None:
        caller: FrameType | None = sys._getframe(1)
        if debugger := self._open("set_trace", header or ""):
            debugger.set_trace(caller)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: pytest.TestReport) -> None:
        if not (self._after_failures and call.excinfo) or hasattr(report, "consequence"):
            return
        output = "".join(f"{title}:\n{text}\n" for title, text in report.sections)
        if debugger := self._open("post-mortem", output + report.longreprtext):
            debugger.reset()
            debugger.interaction(None, call.excinfo.tb)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        if not (self._from_the_start and (debugger := self._open("runcall"))):
            return (yield)
        test = pyfuncitem.obj

        @functools.wraps(test)
        def traced(**arguments: Any) -> None:
            debugger.runcall(functools.partial(test, **arguments))

        with private.replaced(pyfuncitem, "obj", traced):
            return (yield)
