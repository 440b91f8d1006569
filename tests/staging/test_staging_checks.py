"""The staging checks accuse neither base of the planted bugs, and say enough when they do accuse."""

from contextlib import closing

import pytest

from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check, load_checks
from tensorbaton_conformance.suite import Suite


def detail(bug, check):
    with closing(Suite(Options(f"planted.staging.{bug}"))) as suite:
        return suite.run(find_check(check)).detail


@pytest.mark.parametrize("base", ["monitor_queue", "monitor_map"])
def test_a_correct_base_passes_all_that_it_claims(base):
    with closing(Suite(Options(f"planted.staging.{base}"))) as suite:
        # The map's run covers the core's checks on a single condition; the queue's is kept short.
        checks = [one for one in load_checks(["staging"]) if base == "monitor_map" or one.basic]
        slow = ("staging.stress", "staging.long-use-changes-nothing")  # `tox -e false-alarms` runs them on it
        results = [suite.run(one) for one in checks if one.id not in slow]
    assert [one.detail for one in results if one.status not in ("passed", "unsupported")] == []
    assert any(one.status == "passed" for one in results)


def test_a_failing_sequence_is_minimal():
    text = detail("keys_sorted_as_unsigned", "staging.sequences-match-the-model")
    assert text.count("put(") == 2, text


def test_an_illegal_history_is_drawn_with_a_column_per_thread():
    text = detail("result_kept_on_the_map", "staging.races-lose-nothing")
    assert "no order does" in text
    assert any(line.count("thread A") + line.count("thread B") > 1 for line in text.splitlines())
