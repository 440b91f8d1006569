"""Running the `tensorbaton` command as a user does."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass

TENSORBATON = [sys.executable, "-P", "-m", "tensorbaton_ci"]

# A correct name scope, which each test spoils in its own way.
SCOPES = """
import contextlib, contextvars, os, threading

_prefix = contextvars.ContextVar("prefix", default="")

@contextlib.contextmanager
def name_scope(prefix):
    token = _prefix.set(_prefix.get() + prefix + "/")
    try:
        yield
    finally:
        _prefix.reset(token)

def current_name_scope():
    return _prefix.get()
"""


@dataclass
class Ran:
    status: int
    output: str
    document: dict | None

    def check(self, id):
        return next(check for check in self.document["checks"] if check["id"] == id)


def tensorbaton(folder, *arguments, **options):
    """`document` is `results.json`, if the command wrote it."""
    results = folder / "results.json"
    results.unlink(missing_ok=True)
    done = subprocess.run(
        [*TENSORBATON, *arguments], cwd=folder, capture_output=True, text=True, timeout=280, **options
    )
    document = json.loads(results.read_text()) if results.exists() else None
    return Ran(done.returncode, done.stdout + done.stderr, document)


def write_scopes(folder, changes="", name="mine.py"):
    (folder / name).write_text(SCOPES + textwrap.dedent(changes))
    return str(folder / name)
