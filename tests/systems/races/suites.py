"""Runs `--tb-interleave` over the threaded tests of real packages, which come in their source distributions.

Each failure must be one that has been looked into, and is listed here with its cause.
"""

import importlib.metadata
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

# None of these tests uses a network.
SUITES = {
    "cachetools": ["tests/test_threading.py"],
    "janus": ["tests/test_mixed.py", "tests/test_sync.py"],
    "pebble": [
        "test/test_asynchronous_thread.py",
        "test/test_concurrent_thread.py",
        "test/test_pebble.py",
        "test/test_thread_pool.py",
    ],
    "pykka": ["tests"],
}
UNDERSTOOD = {
    "test_waitforqueues_restore": "Pebble's waitforqueues and a put take two locks in opposite orders",
    "test_thread_pool_map_cancel": "a Pebble worker dies if its future is cancelled just after it has looked",
}


def failures_of(package, folder, options):
    release = f"{package}=={importlib.metadata.version(package)}"
    download = ["pip", "download", "-q", "--no-deps", "--no-binary", package, "-d", folder, release]
    subprocess.run([sys.executable, "-m", *download], check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    command = [
        "pytest",
        "-q",
        "-rfE",
        "--tb=no",
        "-o",
        "addopts=",
        "--tb-interleave",
        *options,
        *SUITES[package],
    ]
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=next(folder.glob("*/")), capture_output=True, text=True
    )
    print(f"{release}: {done.stdout.splitlines()[-1]}", flush=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    return re.findall(r"^(?:FAILED|ERROR) \S*::(\S+)", done.stdout, re.M)


def main():
    unexplained = 0
    for package in SUITES:
        with tempfile.TemporaryDirectory() as folder:
            for test in failures_of(package, Path(folder), sys.argv[1:]):
                print(f"  {test}: {UNDERSTOOD.get(test, 'NOT EXPLAINED')}")
                unexplained += test not in UNDERSTOOD
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
