"""Assertions that say what was expected and what was seen."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..results import Verdict, Violation


def shown(value: object) -> str:
    """A short, one-line form of a value."""
    with np.printoptions(threshold=8, edgeitems=3):
        text = " ".join(repr(value).split())
    return text if len(text) <= 300 else text[:297] + "..."


def expect(condition: object, expected: str, seen: str) -> None:
    """Raise a `Violation` with the texts `expected` and `seen`, unless `condition` is true."""
    if not condition:
        raise Violation(expected, seen)


def expect_equal(seen: Any, expected: Any, what: str) -> None:
    """Raise a `Violation` about `what`, unless `seen` equals `expected`.

    It compares by value, through lists, tuples and dicts. Arrays must agree in shape too.
    """
    if difference := _difference(seen, expected):
        raise Violation(f"{what}: {shown(expected)}", difference)


def expect_close(seen: Any, expected: Any, what: str, tolerance: float = 1e-5) -> None:
    """Raise a `Violation` about `what`, unless `seen` is within `tolerance` times the largest value of `expected`."""
    expected = np.asarray(expected)
    allowed = tolerance * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    if difference := _array_difference(seen, expected, allowed):
        raise Violation(f"{what}, to within {allowed:.3g}: {shown(expected)}", difference)


def expect_raises(
    action: Callable[[], object],
    expected: str,
    kinds: type[Exception] | tuple[type[Exception], ...] = Exception,
) -> Exception:
    """Return the exception that `action` raises, which must be one of `kinds`. By default any counts as a refusal.

    If there is none, it raises a `Violation` with the text `expected`.
    """
    try:
        value = action()
    except Verdict:
        raise
    except kinds as error:
        return error
    except Exception as error:
        raise Violation(expected, f"it raised {shown(error)}") from error
    raise Violation(expected, f"it returned {shown(value)}")


def _difference(seen: Any, expected: Any) -> str | None:
    if isinstance(expected, np.ndarray | np.generic):
        return _array_difference(seen, np.asarray(expected), None)
    if isinstance(expected, Mapping):
        same = isinstance(seen, Mapping) and set(seen) == set(expected)
        same = same and not any(_difference(seen[key], expected[key]) for key in expected)
    elif isinstance(expected, list | tuple):
        same = isinstance(seen, list | tuple) and len(seen) == len(expected)
        same = same and not any(map(_difference, seen, expected))
    else:
        same = getattr(seen, "ndim", 0) == 0 and bool(seen == expected)
    return None if same else shown(seen)


def _array_difference(seen: Any, expected: np.ndarray[Any, Any], allowed: float | None) -> str | None:
    if seen is None:
        return "None"
    seen = np.asarray(seen)
    if seen.shape != expected.shape:
        return f"shape {seen.shape}, not {expected.shape}: {shown(seen)}"
    # Written so that a NaN counts as wrong.
    wrong = ~np.asarray(seen == expected if allowed is None else np.isclose(seen, expected, 0, allowed))
    if not wrong.any():
        return None
    if wrong.size == 1:
        return shown(seen)
    first = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{int(wrong.sum())} of {wrong.size} elements differ, "
        f"first at {list(first)}: {seen[first]} instead of {expected[first]}"
    )
