"""The private names of pytest that it takes to run one test many times, with its fixtures made anew."""

import contextlib
from collections.abc import Callable
from typing import Any

from _pytest.logging import caplog_handler_key
from _pytest.tmpdir import tmppath_result_key


class Repeater:
    """Takes over from pytest once the item is on its stack of things to tear down, with no fixture made yet."""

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
