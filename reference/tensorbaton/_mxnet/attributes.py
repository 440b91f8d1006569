"""Operator attributes: from the text in a symbol file to checked values."""

import math
import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

Attrs: TypeAlias = SimpleNamespace

REQUIRED: Any = object()
_LARGEST = 2**31 - 1
_MOST_ITEMS = 32
_TRAINING_HINTS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")


class Attribute(NamedTuple):
    parse: Callable[[str], Any]  # raises ValueError or KeyError
    expects: str
    default: Any
    choices: tuple[str, ...] = ()


def is_annotation(key: str) -> bool:
    """Whether any node may carry `key`, which says nothing about what the node computes."""
    return (key.startswith("__") and key.endswith("__")) or key.endswith(_TRAINING_HINTS)


def parse_attributes(table: Mapping[str, Attribute], given: Mapping[str, str]) -> tuple[Attrs, list[str]]:
    """The values, with defaults filled in, and everything that is wrong with them."""
    values = {key: attribute.default for key, attribute in table.items()}
    problems = [
        f"attribute {key} is missing" for key in table if values[key] is REQUIRED and key not in given
    ]
    for key, text in given.items():
        if key not in table:
            if not is_annotation(key):
                problems.append(f"unknown attribute {key}={text!r:.80}")
        elif text.strip() != "None" or table[key].default not in (None, ()):
            try:
                values[key] = table[key].parse(text.strip())
            except (ValueError, KeyError):
                problems.append(
                    f"attribute {key}={text!r:.80} is not supported: expected {table[key].expects}"
                )
    return SimpleNamespace(**values), problems


def flag(default: bool | None = False) -> Attribute:
    spellings = {"true": True, "1": True, "false": False, "0": False}
    return Attribute(lambda text: spellings[text.lower()], "True or False", default)


def off(default: bool | None = False) -> Attribute:
    """A flag that asks for something unsupported when it is set."""
    return Attribute(lambda text: {"false": False, "0": False}[text.lower()], "False", default, ("False",))


def choice(*options: str, default: str | None = REQUIRED, remedy: str = "") -> Attribute:
    parse = {option: option for option in options}.__getitem__
    return Attribute(parse, ", ".join(options) + remedy, default, options)


def number(default: float | None = REQUIRED) -> Attribute:
    def parse(text: str) -> float:
        if math.isnan(value := float(text)):
            raise ValueError(text)
        return value

    return Attribute(parse, "a number", default)


def any_text() -> Attribute:
    return Attribute(str, "any text", "")


def integer(default: int | None = REQUIRED, least: int = -_LARGEST) -> Attribute:
    return Attribute(lambda text: _integer(text, least), "an integer" + _from(least), default)


def integers(default: tuple[int, ...] | None = (), least: int = -_LARGEST) -> Attribute:
    return Attribute(
        lambda text: tuple(_integer(item, least) for item in _items(text)), "integers" + _from(least), default
    )


def bounds(default: tuple[int, ...] = REQUIRED) -> Attribute:
    def parse(text: str) -> tuple[int | None, ...]:
        return tuple(None if item == "None" else _integer(item, -_LARGEST) for item in _items(text))

    return Attribute(parse, "integers or None", default)


def _from(least: int) -> str:
    return "" if least == -_LARGEST else f" from {least}"


def _integer(text: str, least: int) -> int:
    if not re.fullmatch(r"[-+]?[0-9]+L?", text) or not least <= (value := int(text.rstrip("L"))) <= _LARGEST:
        raise ValueError(text)
    return value


def _items(text: str) -> list[str]:
    if text[:1] + text[-1:] in ("()", "[]"):
        text = text[1:-1].strip().removesuffix(",")
        if not text:
            return []
    if text.count(",") >= _MOST_ITEMS:
        raise ValueError(text)
    return [item.strip() for item in text.split(",")]
