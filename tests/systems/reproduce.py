"""Run one system's stand-alone reproductions: `python reproduce.py SYSTEM`. Each must show its defect."""

import subprocess
import sys
from pathlib import Path

FINDINGS = Path(__file__).parents[2] / "docs" / "findings"


def reproduces(script):
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=180)
    # A script that merely breaks exits with 1 too, but without saying what it saw.
    shown = run.returncode == 1 and bool(run.stdout.strip())
    print(
        f"{script.name}: {'reproduced' if shown else 'NOT reproduced'}\n{run.stdout}{'' if shown else run.stderr}"
    )
    return shown


if __name__ == "__main__":
    outcomes = [reproduces(script) for script in sorted(FINDINGS.glob(f"{sys.argv[1]}_*.py"))]
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed")
    sys.exit(0 if outcomes and all(outcomes) else 1)
