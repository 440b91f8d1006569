"""How many of the racy programs a default search finds, and whether it accuses any corrected twin.

python tests/systems/races/twins.py [--seeds 20] [--schedules N] [NAME ...]
"""

import argparse
import sys
from pathlib import Path

from tensorbaton_conformance.scheduling import Session, explore

sys.path.insert(0, str(Path(__file__).parents[2] / "scheduling"))
from racy import PROGRAMS


def search(name, fixed, schedules, seed):
    with Session() as session:
        return explore(session, lambda: PROGRAMS[name](fixed), schedules, seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS))
    parser.add_argument(
        "--seeds", type=int, default=20, help="for the twins; the races are sought with seed 0"
    )
    parser.add_argument("--schedules", type=int, help="for each twin and seed (default: as the marker's)")
    arguments = parser.parse_args()
    found = accused = schedules = 0
    for name in arguments.names:
        racy = search(name, False, None, 0)
        twins = [search(name, True, arguments.schedules, seed) for seed in range(arguments.seeds)]
        wrong = [seed for seed, twin in enumerate(twins) if twin.witness]
        found, accused = found + bool(racy.witness), accused + bool(wrong)
        schedules += sum(twin.schedules for twin in twins)
        verdict = f"found by schedule {racy.schedules}" if racy.witness else "MISSED"
        print(f"{name:44}{verdict:26}{f'TWIN ACCUSED with seeds {wrong}' if wrong else ''}", flush=True)
    print(f"found {found} of {len(arguments.names)}; accused {accused} twins in {schedules:,} schedules")
    return int(accused > 0 or found < 0.95 * len(arguments.names))


if __name__ == "__main__":
    sys.exit(main())
