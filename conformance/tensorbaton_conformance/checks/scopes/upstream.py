"""Caffe2's five scope tests."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from .. import Trial, check
from ._kinds import Devices, Names, Scopes


def _visit(kind: Names | Devices, scope: Callable[[], Any], value: str, *, fail: bool) -> None:
    kind.expect([], "at the start")
    # Upstream catches every Exception here, its own failed assertions included.
    with contextlib.suppress(ZeroDivisionError), scope():
        kind.expect_value(value, "inside the block")
        if fail:
            raise ZeroDivisionError
    kind.expect([], "after the block raised" if fail else "after the block")


def _visit_name(trial: Trial, *, fail: bool) -> None:
    _visit(Names(trial.impl), lambda: trial.impl.name_scope("test_scope"), "test_scope/", fail=fail)


def _visit_device(trial: Trial, *, fail: bool) -> None:
    _visit(Devices(trial.impl), lambda: trial.impl.device_scope("cuda:9"), "cuda:9", fail=fail)


@check("scopes.name-basic", "upstream", needs=["names"], upstream="Caffe2 testNamescopeBasic")
def name_basic(trial: Trial) -> None:
    """The name scope is empty, then the prefix and a slash inside the block, then empty again."""
    _visit_name(trial, fail=False)


@check("scopes.name-exception", "upstream", needs=["names"], upstream="Caffe2 testNamescopeAssertion")
def name_exception(trial: Trial) -> None:
    """A name scope left by an exception is over."""
    _visit_name(trial, fail=True)


@check("scopes.device-basic", "upstream", needs=["devices"], upstream="Caffe2 testDevicescopeBasic")
def device_basic(trial: Trial) -> None:
    """There is no device, then cuda:9 inside the block with no such hardware, then none again."""
    _visit_device(trial, fail=False)


@check("scopes.device-exception", "upstream", needs=["devices"], upstream="Caffe2 testDevicescopeAssertion")
def device_exception(trial: Trial) -> None:
    """A device scope left by an exception is over."""
    _visit_device(trial, fail=True)


@check("scopes.four-threads", "upstream", upstream="Caffe2 testMultiThreaded")
def four_threads(trial: Trial) -> None:
    """Four threads and the main thread, all inside scopes at once, each see only their own.

    Upstream staggers its threads with sleeps; here each waits for its turn, so they always overlap.
    """
    scopes = Scopes(trial)
    inside, leave = ([threading.Event() for _ in range(4)] for _ in range(2))

    def run(index: int) -> None:
        try:
            scopes.expect([], f"as thread {index} starts")
            with scopes.scope(index):
                scopes.expect([index], f"in thread {index}")
                inside[index].set()
                leave[index].wait()
                scopes.expect([index], f"in thread {index}, after the others entered theirs")
            scopes.expect([], f"after thread {index} left its scope")
        finally:
            inside[index].set()

    scopes.expect([], "at the start")
    calls = [trial.start(f"thread {index}", run, index) for index in range(4)]
    trial.until(lambda: all(event.is_set() for event in inside), "each thread to enter its scope")
    own, *unused = scopes.kinds
    with own.scope(9):
        for call, turn in zip(calls, leave, strict=True):
            own.expect([9], "in the main thread")
            for kind in unused:
                kind.expect([], "in the main thread")
            turn.set()
            call.result("the thread to leave its scope")
        own.expect([9], "in the main thread, after the others ended")
