"""All that depends on how CPython lays out its objects.

Python offers no way to read an instruction's operands, or to reach a lock or a `sleep` that somebody took
before we came. Both are needed to steer code that is not changed.
"""

import _ctypes
import ctypes
import gc
import sys
from collections.abc import Callable
from contextlib import ExitStack
from operator import attrgetter
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import Any

if sys.implementation.name != "cpython" or sys.version_info >= (3, 15) or sys.maxsize < 2**32:
    raise ImportError("the scheduler needs a 64-bit CPython, from 3.11 to 3.14")

_WORD = 8
_HEADER = object.__basicsize__ // _WORD
_TAGS = 3  # from 3.14 the low bits of a slot say how it is owned, and both together mean a bare integer
_VARARGS_AND_KEYWORDS = 3

_words = memoryview((ctypes.c_char * 2**60).from_address(0)).cast("B").cast("Q")
_object_at: Callable[[int], Any] = _ctypes.PyObj_FromPtr
_api = ctypes.PyDLL(None)

EMPTY = object()


def _find_first_slot(marker: object) -> int:
    data = _words[id(sys._getframe()) // _WORD + _HEADER + 1] // _WORD
    return [word & ~_TAGS for word in _words[data : data + 12]].index(id(marker))


_FIRST_SLOT = _find_first_slot(object())


def slot(frame: FrameType, index: int) -> Any:
    """A slot of a running frame, where the stack follows the variables. The slot must be in use."""
    word = _words[_words[id(frame) // _WORD + _HEADER + 1] // _WORD + _FIRST_SLOT + index]
    return _object_at(word & ~_TAGS) if word > _TAGS and word & _TAGS != _TAGS else EMPTY


def registered_with(poller: object) -> list[int]:
    """The descriptors of a `select.poll` object, whose first field is a dict of them."""
    return list(_object_at(_words[id(poller) // _WORD + _HEADER]))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definitions: dict[str, _MethodDefinition] = {}  # never freed: a call may outlast its redirection
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", _api))


def copy_of(builtin: Any) -> Any:
    """A function that goes on doing what `builtin` does now, after `builtin` has been redirected."""
    start = id(builtin) // _WORD + _HEADER
    return _new_builtin(*_words[start : start + 3])


def redirect(undo: ExitStack, builtin: Any, replacement: Callable[..., Any]) -> None:
    """Make a built-in function or bound method call `replacement`, under whatever names it is held."""
    if not isinstance(builtin, BuiltinFunctionType):
        raise TypeError(f"{builtin!r} is not built in")
    name = builtin.__name__
    call = ctypes.cast(_api.PyObject_Call, ctypes.c_void_p)
    definition = _definitions.setdefault(name, _MethodDefinition(name.encode(), call, _VARARGS_AND_KEYWORDS))
    # It becomes PyObject_Call with this as its `self`. A module, so that it still pickles by name.
    target = _Target(name)
    target.call = replacement
    start = id(builtin) // _WORD + _HEADER
    fields = _words[start : start + 5]  # definition, self, module, weak references, vectorcall

    def write(definition: int, owner: int, vectorcall: int) -> None:
        # No call between the three, so no other thread gets the GIL.
        fields[4], fields[0], fields[1] = vectorcall, definition, owner

    undo.callback(lambda keep: _api.Py_DecRef(ctypes.py_object(target)), builtin)
    undo.callback(write, fields[0], fields[1], fields[4])
    _api.Py_IncRef(ctypes.py_object(target))
    write(ctypes.addressof(definition), id(target), 0)


class _Target(ModuleType):
    call: Callable[..., Any]
    __call__ = property(attrgetter("call"))


def replace(undo: ExitStack, owner: Any, name: str, replacement: object) -> None:
    """Set an attribute of a module or class, even of a built-in class. Not for methods that fill a slot."""
    is_class = isinstance(owner, type)
    namespace = gc.get_referents(owner.__dict__)[0] if is_class else owner.__dict__

    def write(value: object) -> None:
        if value is EMPTY:
            del namespace[name]
        else:
            namespace[name] = value
        if is_class:
            _api.PyType_Modified(ctypes.py_object(owner))

    # Caches of the class may borrow the replacement until they hear of the change.
    undo.callback(lambda old, keep: write(old), namespace.get(name, EMPTY), replacement)
    write(replacement)
