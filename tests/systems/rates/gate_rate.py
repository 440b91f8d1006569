"""The gate's own error rates: `python gate_rate.py [IDENTICAL_RUNS [SLOWED_RUNS]]`. It needs idle cores."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

SLOWED = str(Path(__file__).with_name("slowed.py"))
PLANTED = ["cached_op.call[network=resnet-18]", "segments.round[size=8388700,ranks=2,transport=shm]"]


def gate(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        path, began = Path(folder, "gate.json"), time.monotonic()
        command = [sys.executable, "-m", "tensorbaton_ci", "bench", "--against", "reference", "--json", path]
        status = subprocess.run([*command, *arguments], stdout=subprocess.DEVNULL, timeout=3600).returncode
        cases = [case["extra_info"]["gate"] for case in json.loads(path.read_text())["benchmarks"]]
    notable = [
        f"{one['id']} {one['verdict']} {one['estimate']['ratio']:.2f}"
        for one in cases
        if one["verdict"] != "same"
    ]
    print(f"status {status} after {time.monotonic() - began:.0f} s", *notable, sep="; ", flush=True)
    return status, {one["id"]: one["verdict"] for one in cases}


def main(identical="20", slowed="10"):
    runs = [gate() for _ in range(int(identical))]
    alarms = sum(status != 0 for status, _ in runs)
    print(f"identical code: {alarms} of {identical} runs raised an alarm;", end=" ")
    print(dict(Counter(verdict for _, verdicts in runs for verdict in verdicts.values())))
    runs = [gate("--impl", SLOWED, *(f"--only={id}" for id in PLANTED)) for _ in range(int(slowed))]
    catches = {id: sum(verdicts[id] == "slower" for _, verdicts in runs) for id in PLANTED}
    for id, count in catches.items():
        print(f"{id}: caught in {count} of {slowed} runs")
    return 20 * alarms > int(identical) or 10 * min(catches.values()) < 9 * int(slowed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
