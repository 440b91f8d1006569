"""Correct implementations, checked again and again on busy cores: `python false_alarms.py [RUNS [IMPL...]]`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
AT_ONCE = 3 * len(os.sched_getaffinity(0))  # so the runs crowd each other too
CORRECT = ("reference", "minimal", "slow", "planted.staging.monitor_map", "planted.engine.plain")
# Each ends by itself once its standard input closes, however this process ends.
BUSY = """
import os, sys, threading
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
while True:
    pass
"""


def passes(implementation, seed):
    command = [sys.executable, "-m", "tensorbaton_ci", "check", "--impl", implementation, "--seed", str(seed)]
    path = os.pathsep.join(map(str, [HERE, HERE.parents[1], HERE.parents[2] / "examples"]))
    run = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True, timeout=3600
    )
    print(
        f"seed {seed}:",
        run.stdout + run.stderr if run.returncode else run.stdout.splitlines()[-1],
        flush=True,
    )
    return run.returncode == 0


def main(runs="20", *implementations):
    busy = [
        subprocess.Popen([sys.executable, "-c", BUSY], stdin=subprocess.PIPE) for _ in os.sched_getaffinity(0)
    ]
    try:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            trials = [
                pool.submit(passes, implementation, seed)
                for seed in range(1, int(runs) + 1)
                for implementation in implementations or CORRECT
            ]
        outcomes = [trial.result() for trial in trials]
    finally:
        for process in busy:
            process.communicate(timeout=60)
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    return not all(outcomes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
