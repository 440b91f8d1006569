import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

PRELUDE = """\
import queue, signal, threading, time
import pytest
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
def together(*functions):
    threads = [threading.Thread(target=function, name=f"worker {n}") for n, function in enumerate(functions, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

class Counter:
    count = 0

    def add(self):
        seen = self.count
        self.count = seen + 1
"""


@dataclass
class Ran:
    status: int
    output: str

    @property
    def replay(self):
        """The arguments of the command that a failure printed."""
        return shlex.split(re.search(r"^Replay: pytest (.*)", self.output, re.M)[1])


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "test_it.py"

    def write(self, tests):
        self.file.write_text(PRELUDE + textwrap.dedent(tests))
        return self

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))

    def pytest(self, *arguments, typed=""):
        command = [
            sys.executable,
            "-B",
            "-m",
            "pytest",
            "-p",
            "no:hypothesispytest",
            "-p",
            "no:benchmark",
            *arguments,
        ]
        done = subprocess.run(
            command, cwd=self.folder, input=typed, capture_output=True, text=True, timeout=200
        )
        return Ran(done.returncode, done.stdout + done.stderr)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
