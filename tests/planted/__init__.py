"""Implementations with one bug each.

`CAUGHT_BY` in a module lists the checks that must find its bug. `FAILS_BY` lists the ways in which they may end:
"wrong answer" (the default), "hang", "crash", or the name of an exception that the implementation raises. How a "race"
shows depends on the schedule, so it stands for any of those except a crash and the exceptions that a typo gives.
"""

import ast
import functools
import re
from pathlib import Path

_TYPO = r"\b(NameError|UnboundLocalError|AttributeError|ImportError|ModuleNotFoundError)\b"
_HARNESS = r"^Expected: (the processes to start|the implementation to import)$"


def _declared(name):
    """By module name, what each module assigns to `name`, read without importing it."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("*/*.py")):
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == name:
                found[f"planted.{path.parent.name}.{path.stem}"] = ast.literal_eval(statement.value)
    return found


def planted_bugs():
    return _declared("CAUGHT_BY")


@functools.cache
def _ways_to_fail():
    return _declared("FAILS_BY")


def is_caught(bug, result):
    ways, ending = _ways_to_fail().get(bug, ["wrong answer"]), how_it_ended(result)
    suspicious = re.search(f"{_TYPO}|TypeError|crash|harness", ending)
    return ending in ways or ("race" in ways and result.status.is_failure and not suspicious)


def how_it_ended(result):
    """In the words of `FAILS_BY`, if it is one of those ways."""
    if not result.status.is_failure:
        return str(result.status)
    if re.search(_HARNESS, result.detail, re.M) or re.search(
        "was lost with its parent|raised:$", result.seen
    ):
        return "a fault of the harness"
    if typo := re.search(_TYPO, result.detail):
        return typo[1]
    if result.status != "failed":
        return "hang" if result.status == "timeout" else "crash"
    raised = re.match(r"(?:on rank \d+ of \d+: )?(?:\w+\.)*(\w+)(?::|$)", result.seen)
    return raised[1] if raised and "Traceback" in result.detail else "wrong answer"
