"""Runs real projects' MPI tests, from their source distributions, with and without the plugin.

    python suites.py PROJECT [a regular expression for test files to leave out]

Every test must have the outcome that it has without the plugin.
"""

import collections
import importlib.metadata
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from tensorbaton_conformance.workers.launcher import launch_command

RANKS = 2
SUITES = {
    # Its FFT tests need mpi4py-fft, which must be compiled against FFTW.
    "pylops-mpi": ("tests", "test_(?!ffts)", ["--with-mpi"]),
    # Those of communicators, messages, collectives and requests.
    "mpi4py": ("test", "test_(cco|p2p|comm|g?request|threads|subclass|util_pkl5|util_sync)", []),
}
MARK = f"\n\nimport pytest\n\npytestmark = pytest.mark.ranks({RANKS}, timeout=1200)\n"
WITHOUT = ["-p", "no:tensorbaton_conformance.pytest_plugin"]
WAYS = {
    "no plugin": (WITHOUT, slice(0)),
    "half migrated": ([], slice(None, None, 2)),
    "wholly migrated": ([], slice(None)),
    "--tb-check-mpi": (["--tb-check-mpi"], slice(0)),
}
_WORST_FIRST = ["failure", "error", "passed", "skipped"]


def unpack(archive, folder, tests, wanted, migrated):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    root = next(folder.glob("*/"))
    files = sorted(file for file in (root / tests).glob("*.py") if re.match(wanted, file.name))
    for file in files[migrated]:
        file.write_text(re.sub(r"(?m)^@pytest\.mark\.mpi\(.*\n", "", file.read_text()) + MARK)
    return root, [str(file.relative_to(root)) for file in files]


def outcomes(root, arguments):
    """Without the plugin, each rank writes a file of its own, and a test's worst outcome counts."""
    junit = "--junitxml=junit-$PMI_RANK-$OMPI_COMM_WORLD_RANK.xml"  # pytest fills these in
    pytest = [sys.executable, "-P", "-m", "pytest", "-q", junit, *arguments]
    done = subprocess.run(
        [*launch_command(None), "-n", str(RANKS), *pytest],
        cwd=root,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=7200,
    )
    found = collections.defaultdict(dict)
    for file in root.glob("junit-*.xml"):
        for case in ElementTree.parse(file).iter("testcase"):
            # The marker adds the count to an id, and pylops-mpi adds the rank.
            name = re.sub(r"\[\d+ranks\]|\d+ranks-|-\d+ranks|\[Rank \d+\]", "", case.get("name"))
            ending = next((part for part in case if part.tag in _WORST_FIRST), None)
            outcome, text = ("passed", "") if ending is None else (ending.tag, ending.text)
            found[f"{case.get('classname')}::{name}"][outcome] = text
    if not found:
        sys.exit(done.stdout + done.stderr)
    return {
        name: min(seen.items(), key=lambda one: _WORST_FIRST.index(one[0])) for name, seen in found.items()
    }


def main(project, leave_out="^$"):
    release = f"{project}=={importlib.metadata.version(project)}"
    tests, wanted, arguments = SUITES[project]
    wanted = f"(?!.*({leave_out})){wanted}"
    expected, differences = None, 0
    with tempfile.TemporaryDirectory() as name:
        download = ["pip", "download", "-q", "--no-deps", "--no-binary", project, "-d", name, release]
        subprocess.run([sys.executable, "-m", *download], check=True)
        archive = next(Path(name).glob("*.tar.gz"))
        for number, (way, (options, migrated)) in enumerate(WAYS.items()):
            root, files = unpack(archive, Path(name, str(number)), tests, wanted, migrated)
            began = time.monotonic()
            found = outcomes(root, [*options, *arguments, *files])
            expected = expected or found
            tally = collections.Counter(outcome for outcome, _ in found.values())
            print(f"{release}, {way}: {dict(tally)} in {time.monotonic() - began:.0f} s", flush=True)
            for test in sorted(expected.keys() | found.keys()):
                (before, _), (now, text) = (one.get(test, ("absent", "")) for one in (expected, found))
                if before != now:
                    differences += 1
                    print(f"  {test}: {before}, and now {now}\n{text}", flush=True)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
