"""How long the dashboard takes for 1,000 runs of 200 cases: `python large_history.py`."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ci.sample_runs import bench_run, our_timing, save

RUNS, CASES, STEPPED = 1000, 200, 7


def timings(run, noise):
    for case in range(CASES):
        level = 1.5e-4 if case == STEPPED and run >= RUNS - 30 else 1e-4
        yield our_timing(f"staging.case-{case}", level * noise.lognormvariate(0, 0.03), peer=2e-4)


with tempfile.TemporaryDirectory() as name:
    folder, noise = Path(name), random.Random(0)
    for run in range(RUNS):
        save(folder / "history" / f"{run}.json", bench_run(timings(run, noise), run))
    began = time.monotonic()
    command = [sys.executable, "-m", "tensorbaton_ci", "report", folder / "history", "--out", folder]
    subprocess.run(command, check=True, timeout=600)
    seconds, page = time.monotonic() - began, (folder / "index.html").read_text()
assert f"staging.case-{CASES - 1}" in page
print(f"{seconds:.1f} s, {len(page) / 1e6:.1f} MB")
