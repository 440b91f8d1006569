"""Small projects, run with pytest in processes of their own, with or without mpirun."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import psutil
import pytest

from commands import until
from tensorbaton_conformance.workers import launcher

FAILED = (1, signal.SIGKILL)
"""With stuck ranks: MPICH's launcher may kill one before it can follow the first to leave."""
HEADER = """
import os, signal, sys, time, warnings
from pathlib import Path
import pytest

def note(name, text=""):
    with open(Path(__file__).with_name(name + ".notes"), "a") as file:
        file.write(f"{text}\\n")

def note_shared_memory():
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "/dev/shm/" in line:
            note("shm", line.split()[5])
"""


def mpirun(ranks):
    try:
        return [*launcher.launch_command(None), "-n", str(ranks)]
    except launcher.NoMpi as error:
        pytest.skip(str(error))


class Project:
    seconds = 240
    hypothesis = False

    def __init__(self, folder, source):
        self.folder = folder / "a project"
        self.folder.mkdir()
        (self.folder / "pytest.ini").write_text("[pytest]\n")
        (self.folder / "test_it.py").write_text(HEADER + textwrap.dedent(source))

    def write(self, name, source):
        (self.folder / name).write_text(HEADER + textwrap.dedent(source))
        return self

    def start(self, *arguments, under=(), typed="", **variables):
        environment = {
            name: value
            for name, value in launcher.environment_without_launcher().items()
            if not name.startswith("PYTEST_")
        }
        options = ["-v", "--color=no", "--junitxml=junit.xml", "--basetemp=temporary"]
        options += [] if self.hypothesis else ["-p", "no:hypothesispytest"]
        self.process = subprocess.Popen(
            [*under, sys.executable, "-m", "pytest", *options, *arguments],
            cwd=self.folder,
            env={**environment, "PROJECT_UNDER_TEST": str(self.folder), "COLUMNS": "200", **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A run that was started in the background hands down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._typed = typed
        return self

    def wait(self):
        try:
            self.output = self.process.communicate(self._typed, timeout=self.seconds)[0]
            self.status = self.process.returncode
            until(lambda: not self.processes(), f"every process to end after:\n{self.output}")
        finally:
            for process in self.processes():
                process.kill()
        print(self.output)
        return self

    def run(self, *arguments, **settings):
        return self.start(*arguments, **settings).wait()

    def processes(self):
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("PROJECT_UNDER_TEST") == str(self.folder)
        ]

    def notes(self, name):
        path = self.folder / f"{name}.notes"
        return sorted(path.read_text().splitlines()) if path.exists() else []

    @property
    def results(self):
        """Each test's outcome and text, from the JUnit file."""
        results = {}
        for case in ElementTree.parse(self.folder / "junit.xml").iter("testcase"):
            assert case.get("name") not in results
            ending = next((part for part in case if part.tag in ("failure", "error", "skipped")), None)
            text = "" if ending is None else f"{ending.get('message')}\n{ending.text}"
            results[case.get("name")] = ("passed" if ending is None else ending.tag, text)
        return results

    def outcome(self, name):
        return self.results[name][0]

    def text(self, name):
        return self.results[name][1]

    def benchmarks(self):
        entries = json.loads((self.folder / "benchmarks.json").read_text())["benchmarks"]
        return {entry["name"]: entry for entry in entries}


def left_behind(project):
    """Of the files in /dev/shm that the ranks noted, those that still exist."""
    return [path for path in project.notes("shm") if path and Path(path).exists()]


def fake_program(folder, name, script):
    path = folder / name
    path.write_text(f"#!/bin/sh\n{script}\n")
    os.chmod(path, 0o755)
    return str(path)
