"""The places in a function's bytecode at which another thread may take over."""

import dis
import enum
import inspect
import linecache
import sys
import zlib
from collections import Counter
from types import CodeType
from typing import NamedTuple


class Kind(enum.Enum):
    NAME = enum.auto()  # an attribute, a global or a variable of a closure
    OPERATOR = enum.auto()  # looks into its operands
    ITEM_WRITE = enum.auto()
    IN_PLACE = enum.auto()
    CALL = enum.auto()
    STAR_CALL = enum.auto()
    LOOP = enum.auto()  # a jump back
    WITH = enum.auto()
    BETWEEN = enum.auto()  # no switch: the start of a function, or just after a call or a write
    PRIMITIVE = enum.auto()  # inside a lock, a queue, a sleep or an array write


class Place:
    """`key` comes from the line's text, so that a schedule outlives edits elsewhere, such as a `breakpoint()`."""

    __slots__ = (
        "_inner", "action", "columns", "file", "follows", "key", "keywords", "kind", "line", "may_write_array", "name",
        "slots", "takes_signals", "writes",
    )  # fmt: skip

    def __init__(self, kind: Kind, key: int, file: str, line: int, action: str = "") -> None:
        self.kind = kind
        self.key = key
        self.file = file
        self.line = line
        self.action = action
        self.columns = slice(0)  # of its expression, if that fits on the line
        self.name = ""
        self.writes = False
        self.slots = range(0)  # where in the frame its operands are
        self.keywords: tuple[str, ...] | None = ()  # of a call; None if they are its last operand
        self.may_write_array = False
        self.follows: Place | None = None  # the call or write that has just ended
        self.takes_signals = False  # CPython may run a signal handler just before it
        self._inner: dict[str, Place] = {}

    def inner(self, action: str) -> "Place":
        """A place inside whatever this one calls."""
        if (place := self._inner.get(action)) is None:
            key = _key(f"{self.key} {action}")
            place = self._inner[action] = Place(Kind.PRIMITIVE, key, self.file, self.line, action)
        return place

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def words(self) -> str:
        """What is about to happen."""
        expression = linecache.getline(self.file, self.line).encode()[self.columns].decode(errors="replace")
        if self.kind in (Kind.NAME, Kind.LOOP, Kind.WITH) or not 0 < len(expression) <= 40:
            return self.action or "its next step"
        return f"writing {expression}" if self.kind is Kind.ITEM_WRITE else expression

    def __repr__(self) -> str:
        return f"{self.file}:{self.line} ({self.action})"


def _key(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) >> 2


NOWHERE = Place(Kind.BETWEEN, 0, "", 0)  # where a thread is before it reaches watched code


class Table(NamedTuple):
    code: CodeType  # held, so that its id stays its own
    variables: int  # the slots below the stack
    places: dict[int, Place]  # by offset
    loops: list[tuple[set[int], int]]  # each `for`: the offsets of its body, and the slot of its iterator


_READS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_WRITES = {f"{verb}_{what}" for verb in ("STORE", "DELETE") for what in ("ATTR", "GLOBAL", "DEREF")}
_ITEM_WRITES = {"STORE_SUBSCR": 2, "DELETE_SUBSCR": 2, "STORE_SLICE": 3}
_TRUTH_TESTS = (
    ["TO_BOOL"]
    if "TO_BOOL" in dis.opmap
    else ["UNARY_NOT", *(name for name in dis.opmap if "IF_TRUE" in name or "IF_FALSE" in name)]
)
_OPERATORS = {
    **dict.fromkeys(["BINARY_OP", "BINARY_SUBSCR", "COMPARE_OP", "CONTAINS_OP"], 2),
    **dict.fromkeys(["FOR_ITER", "GET_ITER", "UNPACK_SEQUENCE", "UNPACK_EX", "LIST_EXTEND", "SET_UPDATE"], 1),
    **dict.fromkeys(["DICT_UPDATE", "DICT_MERGE", "UNARY_NEGATIVE", "UNARY_INVERT", *_TRUTH_TESTS], 1),
    "BINARY_SLICE": 3,
}
_CALL = "PRECALL" if "PRECALL" in dis.opmap else "CALL"
_ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
_GOTOS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_JUMPS = set(dis.hasjrel)
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_tables: dict[int, Table] = {}


def table_of(code: CodeType) -> Table:
    if (table := _tables.get(id(code))) is None:
        table = _tables[id(code)] = _read(code)
    return table


def _read(code: CodeType) -> Table:
    instructions = list(dis.get_instructions(code))
    depths = stack_depths(code, instructions)
    variables = len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)
    table = Table(code, variables, {}, [])
    seen: Counter[str] = Counter()
    keywords: tuple[str, ...] = ()
    ended: Place | None = None
    prefix, line, previous = None, code.co_firstlineno, ""
    for instruction in instructions:
        name = instruction.opname
        if name == "EXTENDED_ARG":  # the event comes at the first prefix
            prefix = instruction.offset if prefix is None else prefix
            continue
        offset, prefix = instruction.offset if prefix is None else prefix, None
        if offset not in depths or (name == "CALL" and _CALL == "PRECALL"):
            continue
        line = (instruction.positions and instruction.positions.lineno) or line
        kind, operands, action = _classify(instruction)
        takes_signals = previous.startswith(("CALL", "PRECALL", "RESUME")) and "INTRINSIC" not in previous
        previous = name
        if name == "KW_NAMES":
            keywords = code.co_consts[instruction.arg or 0]
        if kind is Kind.BETWEEN and ended is None and not takes_signals:
            continue
        text = f"{code.co_qualname} {linecache.getline(code.co_filename, line).strip()} {action}"
        seen[text] += 1
        place = table.places[offset] = Place(
            kind, _key(f"{text} {seen[text]}"), code.co_filename, line, action
        )
        if (span := instruction.positions) and span.lineno == span.end_lineno and span.col_offset is not None:
            place.columns = slice(span.col_offset, span.end_col_offset)
        top = variables + depths[offset]
        place.slots = range(top - operands, top)
        place.name = instruction.argval if kind is Kind.NAME else ""
        place.writes = name in _WRITES or kind in (Kind.ITEM_WRITE, Kind.IN_PLACE)
        place.takes_signals = takes_signals or kind is Kind.LOOP
        place.may_write_array = kind in (Kind.ITEM_WRITE, Kind.IN_PLACE, Kind.CALL, Kind.STAR_CALL)
        place.follows, ended = ended, place if place.may_write_array else None
        if kind is Kind.CALL:
            place.keywords, keywords = None if name == "CALL_KW" else keywords, ()
        if name == "FOR_ITER":
            table.loops.append((_body_of(instruction, instructions, depths), top - 1))
    return table


def _classify(instruction: dis.Instruction) -> tuple[Kind, int, str]:
    """Its kind, how many operands matter, and what it does in words."""
    name, argument = instruction.opname, instruction.arg or 0
    if name in _READS or name in _WRITES:
        if instruction.argval.startswith("@"):  # pytest's rewritten asserts
            return Kind.BETWEEN, 0, ""
        verb = "reading" if name in _READS else "writing"
        return Kind.NAME, int(name.endswith("_ATTR")), f"{verb} {instruction.argval}"
    if name in _ITEM_WRITES:
        return Kind.ITEM_WRITE, _ITEM_WRITES[name], "writing the item"
    if name == "BINARY_OP" and instruction.argrepr.endswith("="):
        return Kind.IN_PLACE, 2, f"the {instruction.argrepr}"
    if "BACKWARD" in name and "NO_INTERRUPT" not in name:
        return Kind.LOOP, int(name in _OPERATORS), "the next turn of the loop"
    if name in _OPERATORS:
        return (
            Kind.OPERATOR,
            _OPERATORS[name],
            "taking the next item" if name == "FOR_ITER" else "using the value",
        )
    if name in (_CALL, "CALL_KW"):
        return Kind.CALL, argument + 2 + (name == "CALL_KW"), "the call"
    if name == "CALL_FUNCTION_EX":
        return Kind.STAR_CALL, 1 - dis.stack_effect(instruction.opcode, instruction.arg), "the call"
    if name == "BEFORE_WITH" or (name == "LOAD_SPECIAL" and instruction.argrepr == "__enter__"):
        return Kind.WITH, 0, "entering the block"
    return Kind.BETWEEN, 0, ""


def stack_depths(code: CodeType, instructions: list[dis.Instruction]) -> dict[int, int]:
    """The depth of the stack before each instruction that can be reached, by offset.

    Empty if the sums do not come out, as for bytecode made by hand: a wrong depth would read freed memory.
    """
    index_of = {instruction.offset: index for index, instruction in enumerate(instructions)}
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    pending = [(0, int(sys.version_info < (3, 13) and bool(code.co_flags & _RESUMABLE)))]
    pending += [(index_of[entry.target], entry.depth + 1 + entry.lasti) for entry in handlers]
    depths: dict[int, int] = {}
    while pending:
        index, depth = pending.pop()
        instruction = instructions[index]
        if not 0 <= depth <= code.co_stacksize or depths.get(instruction.offset, depth) != depth:
            return {}
        if instruction.offset in depths:
            continue
        depths[instruction.offset] = depth
        pending += [
            (following, depth + effect) for following, effect in _successors(instructions, index, index_of)
        ]
    return depths


def _successors(
    instructions: list[dis.Instruction], index: int, index_of: dict[int, int]
) -> list[tuple[int, int]]:
    """Each instruction that may follow, and the change in the stack's depth on the way."""
    one, found = instructions[index], []
    if one.opcode in _JUMPS:
        found.append((index_of[one.argval], dis.stack_effect(one.opcode, one.arg, jump=True)))
    if one.opname not in _ENDS and one.opname not in _GOTOS and index + 1 < len(instructions):
        found.append((index + 1, dis.stack_effect(one.opcode, one.arg, jump=False)))
    return found


def _body_of(loop: dis.Instruction, instructions: list[dis.Instruction], depths: dict[int, int]) -> set[int]:
    """The offsets at which the loop's iterator is on the stack. A `break` or `return` drops it before its end."""
    index_of = {instruction.offset: index for index, instruction in enumerate(instructions)}
    start = index_of[loop.offset]
    body, pending = set(range(loop.offset, instructions[start + 1].offset)), [start + 1]
    while pending:
        index = pending.pop()
        offset, following = instructions[index].offset, _successors(instructions, index, index_of)
        kept = all(depths[offset] + effect >= depths[loop.offset] for _, effect in following)
        if offset not in body and following and kept:
            body.update(
                range(offset, instructions[index + 1].offset if index + 1 < len(instructions) else offset + 1)
            )
            pending += [index for index, _ in following]
    return body
