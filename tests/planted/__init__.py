"""Implementations with one bug each. `CAUGHT_BY` in a module lists the checks that must find its bug."""

import ast
from pathlib import Path


def planted_bugs():
    """Each bug's module name and the checks it names, read without importing it."""
    bugs = {}
    for path in sorted(Path(__file__).parent.glob("*/*.py")):
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "CAUGHT_BY":
                bugs[f"planted.{path.parent.name}.{path.stem}"] = ast.literal_eval(statement.value)
    return bugs
