import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "prefetch.py"


def run(*arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True, timeout=120)


def lines(count):
    return [f"batch {number}: mean {number}" for number in range(count)]


def test_batches_arrive_in_order():
    done = run("--batches", "12")
    assert (done.returncode, done.stdout.splitlines(), done.stderr) == (0, lines(12), "")


def test_a_workers_failure_reaches_the_consumer():
    done = run("--fail-at", "7")
    assert (done.returncode, done.stderr) == (1, "a worker failed: batch 7 is unreadable\n")
    assert done.stdout.splitlines() in [lines(count) for count in range(8)]
