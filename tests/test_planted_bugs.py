"""The suite's own test: it finds each planted bug, in the way that the bug should show."""

from contextlib import closing

import pytest

from commands import write_queue
from planted import how_it_ended, is_caught, planted_bugs
from tensorbaton_conformance import Options, Suite, find_check

BUGS = planted_bugs()


@pytest.mark.parametrize("bug", BUGS)
def test_the_named_checks_catch(bug):
    with closing(Suite(Options(bug))) as suite:
        results = [suite.run(find_check(id)) for id in BUGS[bug]]
    if any("this machine allows no mount namespace" in one.detail for one in results):
        pytest.skip("the check needs a mount namespace")
    assert results
    for result in results:
        assert is_caught(bug, result), f"{result.id} ended by: {how_it_ended(result)}\n{result.detail}"


@pytest.mark.parametrize(
    ("get", "ending"),
    [
        ("return self.entires", "AttributeError"),
        ("return self.size(1)", "TypeError"),
        ("os.kill(os.getppid(), 9); time.sleep(60)", "a fault of the harness"),
        ("return 0, [0]", "wrong answer"),
    ],
)
def test_a_typo_or_a_fault_of_the_harness_is_told_from_a_wrong_answer(tmp_path, get, ending):
    write_queue(tmp_path / "mine.py", get=get)
    with closing(Suite(Options(str(tmp_path / "mine.py")))) as suite:
        result = suite.run(find_check("staging.put-then-get"))
    assert how_it_ended(result) == ending
    for bug in (
        "planted.staging.key_zero_is_no_key",
        "planted.staging.read_then_removed",
    ):  # the second is a race
        assert is_caught(bug, result) == (ending == "wrong answer")
