"""How often a default run catches each planted bug: `python catch_rate.py [RUNS [PATTERN]]`. 9 in 10 must.

A run is the default suite under a new seed. It stops at the first check that fails in the way that the bug
should, and tries the checks that the bug names first; neither changes whether it fails.
"""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from planted import is_caught, planted_bugs
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import load_checks
from tensorbaton_conformance.suite import Suite

AT_ONCE = 6  # most of a run is spent waiting to be sure of a hang
BUGS = planted_bugs()
CHECKS = load_checks()


def caught(bug, seed):
    checks = sorted(CHECKS, key=lambda check: check.id not in BUGS[bug])
    with closing(Suite(Options(bug, seed=seed))) as suite:
        return any(is_caught(bug, suite.run(check)) for check in checks)


def main(runs="10", pattern=""):
    seeds, rates = range(1, int(runs) + 1), {}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        trials = {bug: pool.map(functools.partial(caught, bug), seeds) for bug in BUGS if pattern in bug}
        for bug, outcomes in trials.items():
            rates[bug] = sum(outcomes)
            print(f"{rates[bug]:3} of {runs}  {bug}", flush=True)
    missed = [bug for bug, rate in rates.items() if 10 * rate < 9 * len(seeds)]
    print(f"caught in {sum(rates.values())} of {len(rates) * len(seeds)} runs")
    print(f"{len(rates) - len(missed)} passed, {len(missed)} failed")
    return bool(missed) or not rates


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
