"""Calls back before each place of watched code, beside whatever debugger or coverage tool is at work."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import CodeType, FrameType
from typing import Any, TypeAlias

import numpy as np

from . import cpython
from .places import Place
from .threads import get_ident, managed
from .watching import Watched

Callback: TypeAlias = Callable[[Place, FrameType], None]


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _unbroken() -> bool:
    thread = managed.get(get_ident())
    return thread is not None and thread.unbroken > 0


if sys.version_info >= (3, 12):
    _monitoring = sys.monitoring
    _EVENTS = _monitoring.events

    class Tracer:
        """On `sys.monitoring`, which gives each tool events of its own."""

        def __init__(self, watched: Watched, callback: Callback, undo: ExitStack) -> None:
            self._watched, self._callback, self._undo = watched, callback, undo
            self._tool: int | None = None
            self._places: dict[int, dict[int, Place]] = {}

        def start_here(self) -> None:
            """Trace the calling thread, with the frames that it is in."""
            if self._tool is None:
                self._claim()
            for frame in frames_from(sys._getframe(1)):
                self._instrument(frame)

        def stop_here(self) -> None:
            """The callback ignores threads that are not steered."""

        def _claim(self) -> None:
            # When a second tool comes to a function, as a debugger does, CPython forgets which tool wanted
            # its instructions. So we are two from the start.
            self._use_tool({_EVENTS.PY_START: lambda code, offset: _monitoring.DISABLE}, _EVENTS.PY_START)
            callbacks: dict[int, Callable[..., object]] = {
                _EVENTS.PY_START: self._on_start,
                _EVENTS.PY_RESUME: self._on_start,
                _EVENTS.INSTRUCTION: self._on_instruction,
            }
            self._tool = self._use_tool(callbacks, 0)
            _monitoring.set_events(self._tool, _EVENTS.PY_START | _EVENTS.PY_RESUME)
            _monitoring.restart_events()

        def _use_tool(self, callbacks: dict[int, Callable[..., object]], events: int) -> int:
            # 0 to 2 are meant for debuggers, coverage and profilers.
            tool = next((tool for tool in (4, 3, 5, 2) if _monitoring.get_tool(tool) is None), None)
            if tool is None:
                raise RuntimeError("other tools have taken every id of sys.monitoring")
            _monitoring.use_tool_id(tool, "tensorbaton")
            self._undo.callback(_monitoring.free_tool_id, tool)
            for event, callback in callbacks.items():
                _monitoring.register_callback(tool, event, callback)
                self._undo.callback(_monitoring.register_callback, tool, event, None)
            _monitoring.set_events(tool, events)
            self._undo.callback(_monitoring.set_events, tool, 0)
            return tool

        def _instrument(self, frame: FrameType) -> None:
            code = frame.f_code
            if id(code) not in self._places and (table := self._watched.table(code, frame.f_globals)):
                assert self._tool is not None
                self._places[id(code)] = table.places
                _monitoring.set_local_events(self._tool, code, _EVENTS.INSTRUCTION)
                self._undo.callback(_monitoring.set_local_events, self._tool, code, 0)

        def _on_start(self, code: CodeType, offset: int) -> object:
            if _unbroken():
                return None
            self._instrument(sys._getframe(1))
            return _monitoring.DISABLE

        def _on_instruction(self, code: CodeType, offset: int) -> object:
            places = self._places.get(id(code))
            if places is None or (place := places.get(offset)) is None:
                return _monitoring.DISABLE
            self._callback(place, sys._getframe(1))
            return None

else:
    _settrace, _gettrace = cpython.copy_of(sys.settrace), cpython.copy_of(sys.gettrace)
    _Function: TypeAlias = Callable[[FrameType, str, Any], Any]

    class _Guest(threading.local):
        """The trace function that a thread would have without us."""

        function: _Function | None = None
        tracer: "Tracer | None" = None

    _guest = _Guest()

    class Tracer:
        """On `sys.settrace`. A thread has one trace function, so ours passes events on to the other tool's."""

        def __init__(self, watched: Watched, callback: Callback, undo: ExitStack) -> None:
            self._watched, self._callback = watched, callback
            self._functions: dict[int, _Function | None] = {}
            cpython.replace(undo, np.ndarray, "resize", _resize)
            cpython.redirect(undo, sys.settrace, _set_guest)
            cpython.redirect(undo, sys.gettrace, lambda: _guest.function if _guest.tracer else _gettrace())

        def start_here(self) -> None:
            """Trace the calling thread, with the frames that it is in."""
            if _guest.tracer is None:
                _guest.function = _gettrace()
            _guest.tracer = self
            self.attach(sys._getframe(1))

        def stop_here(self) -> None:
            if _guest.tracer is self:
                _guest.tracer = None
                _settrace(_guest.function)
                for frame in frames_from(sys._getframe()):
                    if isinstance(frame.f_trace, _Both):
                        frame.f_trace = frame.f_trace.theirs
                    elif frame.f_trace is self._functions.get(id(frame.f_code)):
                        frame.f_trace = None
                    frame.f_trace_opcodes, frame.f_trace_lines = False, True

        def attach(self, innermost: FrameType) -> None:
            for frame in frames_from(innermost):
                ours, theirs = self._function_for(frame), frame.f_trace
                if theirs is not None and theirs is not ours and not isinstance(theirs, _Both):
                    frame.f_trace, frame.f_trace_lines = _Both(self, ours, theirs), True
                elif theirs is None and ours is not None:
                    frame.f_trace, frame.f_trace_lines = ours, False
                frame.f_trace_opcodes = ours is not None
            self._install()

        def _install(self) -> None:
            _settrace(self._on_call if _guest.function is None else self._on_call_with_guest)

        def _on_call(self, frame: FrameType, event: str, argument: object) -> _Function | None:
            try:
                function = self._functions[id(frame.f_code)]
            except KeyError:
                function = None if _unbroken() else self._function_for(frame)
            if function is not None:
                frame.f_trace_opcodes, frame.f_trace_lines = True, False
            return function

        def _on_call_with_guest(self, frame: FrameType, event: str, argument: object) -> _Function | None:
            guest = _guest.function
            theirs = self.pass_on(guest, frame, event, argument) if guest else None
            ours = self._on_call(frame, event, argument)
            if theirs is None:
                return ours
            frame.f_trace_lines = True
            return _Both(self, ours, theirs)

        def pass_on(self, theirs: _Function, frame: FrameType, event: str, argument: object) -> Any:
            guest, installed = _guest.function, _gettrace()
            try:
                return theirs(frame, event, argument)
            finally:
                if _guest.tracer is self:
                    now = _gettrace()
                    if now is not installed and getattr(now, "__self__", None) is not self:
                        _guest.function = now  # coverage's tracer installs itself, from C
                        self._install()
                    if _guest.function is None and guest is not None:
                        self.attach(frame)  # a debugger that leaves takes every frame's function with it

        def _function_for(self, frame: FrameType) -> _Function | None:
            code = frame.f_code
            if id(code) not in self._functions:
                table = self._watched.table(code, frame.f_globals)
                self._functions[id(code)] = self._function(table.places) if table else None
            return self._functions[id(code)]

        def _function(self, places: dict[int, Place]) -> _Function:
            callback, find = self._callback, places.get

            def on_event(frame: FrameType, event: str, argument: object) -> None:
                if (place := find(frame.f_lasti)) is not None and event == "opcode":
                    try:
                        callback(place, frame)
                    except BaseException:
                        frame.f_trace = _Reattach(self, frame)
                        raise

            return on_event

    _real_resize = np.ndarray.resize

    def _resize(array: Any, *shape: Any, refcheck: bool = True) -> None:
        """A traced call holds one more reference to its object, which NumPy would take for a view."""
        others = sys.getrefcount(array) > 3  # the caller's variable, ours, and the argument
        _real_resize(array, *shape, refcheck=refcheck and others)

    def _set_guest(function: _Function | None) -> None:
        if _guest.tracer is None:
            _settrace(function)
        else:
            _guest.function = function
            _guest.tracer.attach(sys._getframe(1))

    class _Both:
        def __init__(self, tracer: Tracer, ours: _Function | None, theirs: _Function) -> None:
            self.tracer, self.ours, self.theirs = tracer, ours, theirs

        def __call__(self, frame: FrameType, event: str, argument: object) -> _Function | None:
            if event == "opcode":
                return self.ours(frame, event, argument) if self.ours else None
            if _guest.function is not None or _guest.tracer is None:
                self.theirs = self.tracer.pass_on(self.theirs, frame, event, argument) or self.theirs
            return self

    class _Reattach:
        """When a trace function raises, CPython ends tracing and then drops the frame's function: this one."""

        def __init__(self, tracer: Tracer, frame: FrameType) -> None:
            self.tracer, self.frame, self.function = tracer, frame, frame.f_trace

        def __call__(self, frame: FrameType, event: str, argument: object) -> None:
            pass

        def __del__(self) -> None:
            if _guest.tracer is self.tracer:
                self.frame.f_trace = self.function
                self.tracer.attach(self.frame)
