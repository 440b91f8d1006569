"""Matches nodes with the operator table, and says everything that does not fit."""

from collections.abc import Iterable
from contextlib import suppress

from .attributes import Attrs, parse_attributes
from .node import Node
from .operators import OPERATORS, Operator


class Unsupported(ValueError):
    def __init__(self, node: Node, problems: list[str]) -> None:
        super().__init__(f"{node}: {'; '.join(problems)}")
        self.problems = problems


def resolve(node: Node, count_inputs: bool = True) -> tuple[Operator, Attrs]:
    operator = OPERATORS.get(node.op)
    if operator is None:
        raise Unsupported(node, ["unknown operator"])
    attrs, problems = parse_attributes(operator.attributes, node.attrs)
    if problems:
        raise Unsupported(node, problems)
    if operator.settle:
        try:
            operator.settle(attrs)
        except ValueError as error:
            problems.append(str(error))
    if (expected := operator.arity(attrs)) is None:
        expected = max(1, len(node.inputs))
    if count_inputs and len(node.inputs) != expected:
        named = not operator.variadic and 0 < expected <= len(operator.inputs)
        roles = f" ({', '.join(operator.inputs[:expected])})" if named else ""
        problems.append(f"expected {expected} inputs{roles}, not {len(node.inputs)}")
    if problems:
        raise Unsupported(node, problems)
    return operator, attrs


def output_count(node: Node) -> int | None:
    """For the operators whose outputs are numbered; None for the rest, which have one."""
    if (operator := OPERATORS.get(node.op)) and operator.outputs:
        with suppress(Unsupported):  # building an op reports it
            return operator.outputs(resolve(node)[1])
    return None


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    return "".join(f" (did you mean {match!r}?)" for match in difflib.get_close_matches(name, list(known), 1))


def listing(names: Iterable[str], most: int = 8) -> str:
    quoted = list(map(repr, names))
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
