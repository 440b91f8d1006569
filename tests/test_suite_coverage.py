"""The suite mirrors every upstream test, and each of its other checks has been seen to fail."""

import importlib.resources
from collections import Counter

from gpu_safeguards import CAUGHT_BY_CHECKS
from planted import planted_bugs
from tensorbaton_conformance.contracts import CONTRACTS
from tensorbaton_conformance.known_failures import read_known
from tensorbaton_conformance.registry import load_checks

CHECKS = load_checks()


def known_failures():
    files = importlib.resources.files("tensorbaton_conformance.adapters").iterdir()
    return [
        entry for file in files if file.name.endswith(".known.toml") for entry in read_known(file).values()
    ]


def test_each_upstream_test_has_one_check():
    tests = [check.upstream for check in CHECKS if check.upstream]
    assert len(set(tests)) == len(tests)
    systems = Counter(test.split()[0] for test in tests)
    assert systems == {"Torch7": 4, "Caffe2": 5, "TensorFlow": 13, "MXNet": 2, "MALT-2": 1}


def test_every_safety_and_behaviour_check_fails_on_some_planted_or_real_bug():
    seen_to_fail = {id for ids in planted_bugs().values() for id in ids}
    seen_to_fail |= {entry.id for entry in known_failures()} | {id for *_, id in CAUGHT_BY_CHECKS}
    assert {check.id for check in CHECKS if check.level != "upstream"} - seen_to_fail == set()


def test_shipped_known_failures_name_real_checks():
    assert {entry.id for entry in known_failures()} - {check.id for check in CHECKS} == set()


def test_every_contract_has_planted_bugs():
    counts = Counter(bug.split(".")[1] for bug in planted_bugs())
    assert min(counts[contract] for contract in CONTRACTS) >= 10


def test_every_capability_has_a_check():
    claims = {f"{one.name}.{name}" for one in CONTRACTS.values() for name in one.capabilities}
    assert claims - {need for check in CHECKS for need in check.needs} == set()
