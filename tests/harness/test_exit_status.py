"""Exit status 0 means that what was asked for was checked, and held."""

import json
import os

import pytest

from commands import SCOPES, run_pytest, tensorbaton, write_queue, write_scopes
from tensorbaton_conformance.conclusion import CheckSession
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.results import Result, Status

BASIC = "staging.capacity-is-exact"
HOLDS_ONE_MORE = "self.capacity += self.capacity > 0 and not self.puts\nself.puts += 1\n"
WITH_A_FIFO_CHECK = [f"--only={BASIC}", "--only=staging.sequences-lose-nothing"]


def check(folder, *arguments, **options):
    return tensorbaton(folder, "check", "--impl", "mine.py", "--json", "results.json", *arguments, **options)


def test_a_known_basic_failure_excuses_no_other_check(tmp_path):
    write_queue(tmp_path / "mine.py", put=HOLDS_ONE_MORE + "if self.puts % 7 == 0: return")
    (tmp_path / "mine.known.toml").write_text(f'[[known]]\nid = "{BASIC}"\nreason = "One more."\n')
    ran = check(tmp_path, *WITH_A_FIFO_CHECK, "--require", "staging", "--strict-known")
    assert [one["status"] for one in ran.document["checks"]] == ["known", "failed"]
    assert ran.status == 1


def test_after_updating_the_known_failures_the_same_run_passes(tmp_path):
    write_scopes(tmp_path, "current_name_scope = lambda: 'stuck/'")
    only = ["--only=scopes.enter-and-leave", "--only=scopes.nesting"]
    assert check(tmp_path, *only, "--update-known").status == 1
    ran = check(tmp_path, *only, "--strict-known")
    assert (ran.status, [one["status"] for one in ran.document["checks"]]) == (0, ["known", "known"])


def test_a_wrong_answer_that_never_comes_again_is_a_failure(tmp_path):
    write_queue(
        tmp_path / "mine.py", size="if next(calls) == 40: return -1", end="calls = iter(range(10**9))"
    )
    ran = check(tmp_path, "--only", "staging.sequences-lose-nothing")
    assert ran.status == 1
    assert "size() -> -1" in ran.output


WRONG_ONCE = """
    correct = current_name_scope

    def current_name_scope():
        try:
            os.mkdir("was-wrong")
        except FileExistsError:
            return correct()
        return "wrong/"
"""


@pytest.mark.parametrize("side_by_side", [["--jobs", "3"], ["--", "-n", "3"]], ids=["jobs", "xdist"])
def test_a_basic_check_that_fails_once_fails_whichever_worker_saw_it(tmp_path, side_by_side):
    write_scopes(tmp_path, WRONG_ONCE)
    ran = check(tmp_path, "--only", "scopes", *side_by_side)
    assert [one["id"] for one in ran.document["checks"] if one["status"] in ("passed", "failed")] == [
        "scopes.enter-and-leave"
    ]
    assert (ran.status, ran.check("scopes.enter-and-leave")["status"]) == (1, "failed")


def test_a_misspelt_class_is_named_and_breaks_a_run_that_selects_it(tmp_path):
    write_queue(tmp_path / "mine.py", end=SCOPES + "\nStagingmap = StagingMap\ndel StagingMap")
    ran = check(tmp_path, "--only", "scopes.enter-and-leave", "--only", "staging.put-then-get")
    assert ran.status == 2
    assert "is Stagingmap meant to be StagingMap?" in ran.document["error"]
    ran = check(tmp_path, "--only", "scopes.enter-and-leave")
    assert ran.status == 0
    assert "is Stagingmap meant to be StagingMap?" in ran.output


def test_group_sizes_that_were_left_out_are_named(tmp_path):
    pytest.importorskip("mpi4py")
    from tensorbaton_conformance.registry import load_checks

    id = next(
        one.id for one in load_checks(["segments"]) if one.ranks and min(one.ranks) <= 4 < max(one.ranks)
    )
    ran = tensorbaton(
        tmp_path, "check", "--transport=mpi", "--only", id, "--require", id, "--json=results.json"
    )
    assert ran.status == 1
    assert "ranks: only a full run starts so many through MPI" in ran.check(id)["detail"]
    assert "passed, but not run on" in ran.output


def test_a_check_without_a_verdict_is_status_3():
    results = [
        Result(id="scopes.nesting", status=Status.PASSED),
        Result(id="scopes.reset", status=Status.NOT_RUN, undecided=True),
    ]
    assert CheckSession(Options(), results).conclude()[1] == 3


TWO = ["scopes.enter-and-leave", "scopes.nesting"]


@pytest.mark.parametrize("more", [[], ["--", "-q"]], ids=["alone", "through pytest"])
def test_the_users_pytest_settings_do_not_narrow_the_command(tmp_path, more):
    write_scopes(tmp_path)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k enter\n")
    environment = {**os.environ, "PYTEST_ADDOPTS": "-k enter"}
    ran = check(tmp_path, *(f"--only={id}" for id in TWO), *more, env=environment)
    assert (ran.status, [one["id"] for one in ran.document["checks"]]) == (0, TWO)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_under_pytest_only_the_arguments_may_narrow_a_run(tmp_path, workers):
    arguments = ["-n", workers, *(f"--tb-only={id}" for id in TWO)]
    ran = run_pytest(tmp_path, *arguments, PYTEST_ADDOPTS="-k enter")
    assert ran.status == 1
    assert "pytest did not run scopes.nesting" in ran.output
    ran = run_pytest(tmp_path, *arguments, "-k", "enter")
    assert (ran.status, ran.document["notices"]) == (0, ["pytest's arguments left out scopes.nesting"])


def test_run_takes_the_id_of_a_check_or_of_a_case(tmp_path):
    for id, kind in (("scopes.nesting", "check"), ("scopes.name", "bench")):
        ran = tensorbaton(tmp_path, "run", "--only", id, "--out", kind)
        assert ran.status == 0, ran.output
        [file] = tmp_path.glob(f"{kind}/results/*.json")
        assert file.stem.endswith(kind)
        assert json.loads(file.read_text())["checks" if kind == "check" else "benchmarks"]
    assert tensorbaton(tmp_path, "run", "--only", "scopes.nothing").status == 2


def test_another_operating_system_gets_one_sentence(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import typer, sys\nsys.platform = 'darwin'\n")
    ran = tensorbaton(tmp_path, "check", env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert (ran.status, ran.output) == (
        2,
        "tensorbaton: tensorbaton runs only on Linux, and this is darwin.\n",
    )
