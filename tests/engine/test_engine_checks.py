"""The engine checks accuse no correct engine, and explain what they find."""

import re
from contextlib import closing

import pytest

from tensorbaton_conformance.histories import Operation, Raised
from tensorbaton_conformance.models.engine import Access, EngineModel
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check, load_checks
from tensorbaton_conformance.suite import Suite


def run(implementation, checks):
    with closing(Suite(Options(implementation))) as suite:
        return [suite.run(check) for check in checks]


def test_the_base_of_the_planted_bugs_passes_everything():
    results = run("planted.engine.plain", [check for check in load_checks(["engine"]) if not check.gpu])
    assert {one.id: one.status for one in results if one.status != "passed"} == {
        "engine.exit-treats-all-work-alike": "unsupported",
        "engine.wait-all-covers-descendants": "unsupported",
    }


def test_a_failing_program_is_shrunk_and_shown_by_thread():
    (result,) = run("planted.engine.any_variable_is_enough", [find_check("engine.races-lose-nothing")])
    assert 2 <= result.detail.count("push('op") <= 4
    assert re.search(r"^-+   -+", result.detail, re.MULTILINE)


def is_legal(*operations, lasting=True):
    history = tuple(Operation("any", *operation) for operation in operations)
    return EngineModel(history, lasting, strict=True).fault() is None


WRITE, FAILURE = Access(writes="a"), Raised("KeyError", "x")


@pytest.mark.parametrize(
    ("second_push", "runs", "legal"),
    [
        ((4, 5), [(6, 7), (8, 9)], True),
        ((4, 5), [(8, 9), (6, 7)], False),
        ((2, 5), [(8, 9), (6, 7)], True),  # the pushes overlap, so either may be first
        ((2, 5), [(6, 8), (7, 9)], False),  # but the runs may not overlap
    ],
)
def test_the_model_orders_two_writes(second_push, runs, legal):
    pushes = [("push", ("x", WRITE), 1, 3, None), ("push", ("y", WRITE), *second_push, None)]
    assert is_legal(*pushes, ("run", ("x",), *runs[0], None), ("run", ("y",), *runs[1], None)) == legal


@pytest.mark.parametrize(
    ("access", "wait", "legal"),
    [
        (WRITE, ("wait", ("a",), 4, 5), False),
        (WRITE, ("wait", ("a",), 2, 5), True),
        (Access(reads="a"), ("wait", ("a",), 4, 5), True),
        (Access(reads="a"), ("wait_all", (), 4, 5), False),
        (WRITE, ("close", (), 2, 5), False),
    ],
)
def test_the_model_knows_what_a_wait_covers(access, wait, legal):
    assert is_legal(("push", ("x", access), 1, 3, None), (*wait, None), ("run", ("x",), 6, 7, None)) == legal


@pytest.mark.parametrize(
    ("later", "lasting", "legal"),
    [
        ([("wait", ("a",), 5, 6, FAILURE)], True, True),
        ([("wait", ("a",), 5, 6, None)], False, False),
        ([("wait", ("b",), 5, 6, FAILURE)], True, False),
        ([("wait", ("a",), 5, 6, FAILURE), ("wait", ("a",), 7, 8, None)], False, True),
        ([("wait", ("a",), 5, 6, FAILURE), ("wait", ("a",), 7, 8, None)], True, False),
        ([("push", ("y", Access("a")), 5, 6, None)], True, True),
        ([("push", ("y", Access("a")), 5, 6, None), ("run", ("y",), 7, 8, None)], False, False),
        ([("push", ("y", Access("b")), 5, 6, None)], True, False),
    ],
)
def test_the_model_follows_a_failure(later, lasting, legal):
    failed = [("push", ("x", WRITE), 1, 2, None), ("run", ("x",), 3, 4, FAILURE)]
    assert is_legal(*failed, *later, lasting=lasting) == legal
