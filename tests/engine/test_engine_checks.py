"""The engine checks accuse no correct engine, and explain what they find."""

import re
from contextlib import closing

import pytest

from tensorbaton_conformance import histories
from tensorbaton_conformance.models.engine import Access, PushOrder, Unfinished, with_runs_split
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check, load_checks
from tensorbaton_conformance.suite import Suite


def run(implementation, checks):
    with closing(Suite(Options(implementation))) as suite:
        return [suite.run(check) for check in checks]


def test_the_base_of_the_planted_bugs_passes_everything():
    results = run("planted.engine.plain", [check for check in load_checks(["engine"]) if not check.gpu])
    assert [one.detail for one in results if one.status != "passed"] == []


def test_a_failing_schedule_is_shrunk():
    (result,) = run("planted.engine.reads_overtake_writes", [find_check("engine.random-schedules")])
    assert 3 <= result.detail.count("push(op") <= 4


def test_an_illegal_history_is_shrunk_and_shown_by_thread():
    check = find_check("engine.histories-are-linearizable")
    (result,) = run("planted.engine.any_variable_is_enough", [check])
    assert 2 <= result.detail.count("push('op") <= 4
    assert re.search(r"^-+   -+", result.detail, re.MULTILINE)


def verdict(*operations):
    history = tuple(histories.Operation("any", *operation) for operation in operations)
    return histories.linearizable(with_runs_split(history), PushOrder()).value


@pytest.mark.parametrize(
    ("second_push", "runs", "expected"),
    [
        ((4, 5), [(6, 7), (8, 9)], "legal"),
        ((4, 5), [(8, 9), (6, 7)], "illegal"),
        ((2, 5), [(8, 9), (6, 7)], "legal"),  # the pushes overlap, so either may be first
        ((2, 5), [(6, 8), (7, 9)], "illegal"),  # but the runs may not overlap
    ],
)
def test_the_model_orders_two_writes(second_push, runs, expected):
    write = Access(writes="a")
    pushes = [("push", ("x", write), 1, 3, None), ("push", ("y", write), *second_push, None)]
    assert verdict(*pushes, ("run", ("x",), *runs[0], None), ("run", ("y",), *runs[1], None)) == expected


@pytest.mark.parametrize(
    ("access", "wait", "expected"),
    [
        (Access(writes="a"), ("wait", ("a",), 4, 5), "illegal"),
        (Access(writes="a"), ("wait", ("a",), 2, 5), "legal"),
        (Access(reads="a"), ("wait", ("a",), 4, 5), "legal"),
        (Access(reads="a"), ("wait_all", (), 4, 5), "illegal"),
    ],
)
def test_the_model_knows_what_a_wait_covers(access, wait, expected):
    assert verdict(("push", ("x", access), 1, 3, None), (*wait, Unfinished(("x",)))) == expected
