"""Running the `tensorbaton` command as a user does."""

import json
import os
import subprocess
import sys
import textwrap
import time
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
    return _run(folder, [*TENSORBATON, *arguments], **options)


def _run(folder, command, **options):
    results = folder / "results.json"
    results.unlink(missing_ok=True)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280, **options)
    document = json.loads(results.read_text()) if results.exists() else None
    return Ran(done.returncode, done.stdout + done.stderr, document)


def write_scopes(folder, changes="", name="mine.py"):
    (folder / name).write_text(SCOPES + textwrap.dedent(changes))
    return str(folder / name)


# A correct bounded queue. `write_queue` puts code where the comments are.
QUEUE = """
import collections, os, random, sys, threading, time

class StagingMap:
    def __init__(self, dtypes, capacity=0):
        self.entries, self.capacity, self.puts = collections.deque(), capacity, 0
        self.changed = threading.Condition()

    def put(self, key, values):
        # put
        with self.changed:
            self.changed.wait_for(lambda: not 0 < self.capacity <= len(self.entries))
            self.entries.append((key, values))
            self.changed.notify_all()

    def get(self):
        # get
        with self.changed:
            self.changed.wait_for(lambda: self.entries)
            self.changed.notify_all()
            return self.entries.popleft()

    def size(self):
        # size
        return len(self.entries)

# end
"""


def write_queue(path, **changes):
    source = QUEUE
    for place, code in changes.items():
        lines = textwrap.indent(textwrap.dedent(code).strip(), "" if place == "end" else 8 * " ")
        source = source.replace(f"# {place}", lines.lstrip())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)


def run_pytest(folder, *arguments, **variables):
    """pytest on the checks, as a user starts it. `document` is `results.json`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--pyargs",
        "tensorbaton_conformance",
        "--tb-json=results.json",
    ]
    return _run(folder, [*command, *arguments], env=inherited | variables)


def until(condition, what):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end, f"waited in vain for {what}"
        time.sleep(0.02)
