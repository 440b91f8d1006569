"""What the threads of this process are waiting for, so that a hang, a crash or an error can be explained."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

_ATTRIBUTE = "_tensorbaton_expected"

_guard = threading.RLock()  # keeps the reports in the order of the changes to `_open`
_open: dict[object, str] = {}
_report: Callable[[str], object] = str


def report_to(report: Callable[[str], object]) -> None:
    """`report` gets the newest expectation that is still open, whenever that changes."""
    global _guard, _open, _report
    _guard, _open, _report = threading.RLock(), {}, report


os.register_at_fork(after_in_child=lambda: report_to(str))


@contextlib.contextmanager
def expecting(expected: str) -> Iterator[None]:
    """Should the block hang, raise or crash, the result says that this was expected."""
    token = object()
    try:
        with _guard:
            _open[token] = expected
            _report(expected)
        yield
    except BaseException as error:
        vars(error).setdefault(_ATTRIBUTE, expected)
        raise
    finally:
        with _guard:
            _open.pop(token, None)
            say_alive()


def say_alive() -> None:
    with _guard:
        _report(next(reversed(_open.values()), ""))


def broken_by(error: BaseException, otherwise: str = "no error") -> str:
    """The innermost expectation that the error came out of."""
    return str(vars(error).get(_ATTRIBUTE, otherwise))
