"""The staging checks accuse neither base of the planted bugs, and say enough when they do accuse."""

from contextlib import closing

import pytest

from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check, load_checks
from tensorbaton_conformance.suite import Suite


def detail(bug, check):
    with closing(Suite(Options(f"planted.staging.{bug}", full=True, patience=10))) as suite:
        return suite.run(find_check(check)).detail


@pytest.mark.parametrize("base", ["monitor_queue", "monitor_map"])
def test_a_correct_base_passes_all_that_it_claims(base):
    with closing(Suite(Options(f"planted.staging.{base}"))) as suite:
        # The map's run covers the core's checks on a single condition; the queue's is kept short.
        checks = [one for one in load_checks(["staging"]) if base == "monitor_map" or one.basic]
        results = [suite.run(one) for one in checks]
    assert [one.detail for one in results if one.status not in ("passed", "unsupported")] == []
    assert any(one.status == "passed" for one in results)


def test_a_failing_sequence_is_minimal():
    text = detail("keys_sorted_as_unsigned", "staging.sequences-lose-nothing")
    calls = [line.partition("(")[0] for line in text.partition("'ordered': True}\n")[2].splitlines()]
    assert calls == ["put", "put", "get"], text


def test_an_illegal_history_is_drawn_with_a_column_per_thread():
    text = detail("room_checked_then_taken", "staging.histories-are-linearizable")
    assert "no order explains" in text
    assert any(line.count("producer") + line.count("consumer") > 1 for line in text.splitlines())
