"""Small repositories to gate. Their code keeps the clock itself, so no verdict depends on real time."""

import os
import subprocess
import textwrap

from commands import tensorbaton

CLOCK = """
now = 0.0

def clock():
    return now

def spend(microseconds):
    global now
    now += microseconds * 1e-6
"""


def git(folder, *arguments):
    settings = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, text=True, timeout=60, check=True, capture_output=True).stdout


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text))
    return root


def commit(root, files):
    write(root, files)
    git(root, "init", "-qb", "main")
    git(root, "add", ".")
    git(root, "commit", "-qm", "a commit")
    return root


def environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | variables


def gate(folder, *arguments, **variables):
    """`cases` has what the file says of each case, by the test's name."""
    ran = tensorbaton(folder, "gate", "--json=results.json", *arguments, env=environment(**variables))
    cases = ran.document["tensorbaton"]["gate"]["cases"] if ran.document else []
    ran.cases = {case["id"].rpartition("::")[2]: case for case in cases}
    ran.verdicts = {name: case["verdict"] for name, case in ran.cases.items()}
    return ran
