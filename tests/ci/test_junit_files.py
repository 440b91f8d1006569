"""A project's own tests: reading JUnit files, keeping them in a history, and drawing their schedules."""

import subprocess
import sys

import pytest
from sample_runs import junit_run, save
from stored_commands import tensorbaton

from tensorbaton_ci.dashboard.details import blocks
from tensorbaton_ci.overview import read_overview
from tensorbaton_ci.reading import read_run

TESTS = """
import threading
import pytest

@pytest.fixture
def resource():
    yield
    raise OSError("still in use")

def test_passes(): pass
def test_fails_twice(resource): assert 1 == 2

@pytest.mark.skip(reason="needs a GPU")
def test_skipped(): pass

@pytest.mark.xfail(reason="the last batch is dropped")
def test_expected(): assert False

@pytest.mark.ranks(2)
def test_on_ranks(tb_rank): assert tb_rank.rank == 0

@pytest.mark.interleave
def test_locks():
    first, second = threading.Lock(), threading.Lock()
    def write():
        with first, second: pass
    thread = threading.Thread(target=write, name="the writer")
    thread.start()
    with second, first: pass
    thread.join()
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "test_feed.py").write_text(TESTS)
    (folder / "test_broken.py").write_text("import no_such_module")
    options = ["--continue-on-collection-errors", "--color=yes", "--junitxml=tests.xml"]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=folder, capture_output=True, timeout=240)
    return {test.id.rpartition("::")[2]: test for test in read_run(folder / "tests.xml").checks}


def test_reads_what_pytest_writes(real):
    assert {name: (test.status, test.seen.partition("\n")[0]) for name, test in real.items()} == {
        "test_broken": (
            "failed",
            "collection failure: ModuleNotFoundError: No module named 'no_such_module'",
        ),
        "test_passes": ("passed", ""),
        "test_fails_twice": ("failed", "assert 1 == 2"),
        "test_skipped": ("not-run", "needs a GPU"),
        "test_expected": ("known", "the last batch is dropped"),
        "test_on_ranks[2ranks]": ("failed", "rank 1: assert 1 == 0"),
        "test_locks": ("failed", "tensorbaton_conformance.scheduling.runs.Deadlock: no thread can go on"),
    }
    assert "OSError: still in use" in real["test_fails_twice"].detail
    assert "x1B" not in real["test_fails_twice"].detail


def test_the_schedulers_own_text_is_drawn(real):
    found = {block.kind: block for block in blocks(real["test_locks"].detail)}
    schedule = found["schedule"]
    assert schedule.threads == ["MainThread", "the writer"]
    lines = [(turn.lane, line) for turn in schedule.turns for line in turn.lines]
    sources = {(lane, line.text) for lane, line in lines if line.text.startswith("with ")}
    assert sources == {(0, "with second, first: pass"), (1, "with first, second: pass")}
    assert [line.kind for _, line in lines if line.kind in ("switch", "fault")] == ["switch", "fault"]
    assert found["command"].text.startswith("pytest test_feed.py::test_locks --tb-replay=")


def test_an_indented_schedule_is_drawn_and_another_table_is_not():
    rows = [
        "a        b",
        "------   -",
        "x.py:1  a line that runs on",
        "... 9 turns of all threads ...",
        "         !! Deadlock",
    ]
    (drawn,) = blocks("\n".join(f"    {row}" for row in rows))
    assert [turn.lane for turn in drawn.turns] == [0, None, 1]
    assert [block.kind for block in blocks("a       b\n-----   -----\nput()   get()\n\nEnd")] == [
        "table",
        "text",
    ]


@pytest.mark.parametrize(
    ("inside", "statuses", "error"),
    [
        ('<testsuite name="in"><testcase name="a"><error/></testcase></testsuite>', {"in::a": "failed"}, ""),
        (
            '<testcase name="a" status="fail"/><testcase name="b" status="notrun"/>',
            {"s::a": "failed", "s::b": "not-run"},
            "",
        ),
        ('<testcase name="a" time="1,200.5"><flakyFailure/></testcase>', {"s::a": "failed"}, ""),
        ('<testcase name="a"><failure/></testcase><testcase name="a"/>', {"s::a": "failed"}, ""),
        (
            '<error message="no port"/><testcase name="a"/>',
            {"s::the suite itself": "failed", "s::a": "passed"},
            "",
        ),
        (
            '<testsuite errors="1"><testcase name="a"/></testsuite>',
            {"a": "passed"},
            "the file counts failures",
        ),
        (
            '<testcase classname="pytest" name="internal"><error>Trace</error></testcase>',
            {},
            "pytest itself failed",
        ),
        ("", {}, "no test ran"),
    ],
)
def test_reads_other_runners_and_broken_runs(tmp_path, inside, statuses, error):
    run = read_run(
        save(tmp_path / "tests.xml", f'<testsuite name="s" timestamp="Monday">{inside}</testsuite>')
    )
    assert {test.id: test.status for test in run.checks} == statuses
    assert (run.error.startswith(error), bool(run.error)) == (True, bool(error))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_files_as_windows_saves_them(tmp_path, encoding):
    text = junit_run({"t::größe": "failure"}, detail="one\ntwo")
    (tmp_path / "tests.xml").write_text(text, encoding, newline="\r\n")
    (test,) = read_run(tmp_path / "tests.xml").checks
    assert (test.id, test.detail) == ("t::größe", "one\ntwo")


def test_a_long_report_keeps_its_end(tmp_path):
    text = junit_run({"t::a": "failure"}, detail="x" * 1_000_000 + "\nReplay: pytest t")
    (test,) = read_run(save(tmp_path / "tests.xml", text)).checks
    assert (len(test.detail) < 101_000, test.detail.endswith("Replay: pytest t")) == (True, True)


class Project:
    def __init__(self, folder):
        self.folder, self.runs = folder, 0
        self.git("init", "-q")
        self.commit()

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.folder, text=True, timeout=60)

    def edit(self):
        with (self.folder / "code.py").open("a") as file:
            file.write("pass\n")

    def commit(self):
        self.edit()
        self.git("add", "code.py")
        self.git("commit", "-qm", "Change")

    def record(self, outcomes, *options):
        """Returns what fails now."""
        self.runs += 1
        save(self.folder / "tests.xml", junit_run(outcomes, self.runs))
        assert tensorbaton("record", "tests.xml", *options, cwd=self.folder).status == 0
        self.tests = read_overview([self.folder / "tensorbaton-history"]).tests
        return [id for id, cell in self.tests.cells.items() if cell.check.status.is_failure]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_only_a_pass_on_other_code_undoes_a_failure(project):
    project.record({"t::a": "failure"})
    assert project.record({"t::a": "passed"}) == ["t::a"]
    assert project.tests.cells["t::a"].change == "passed in another run"
    assert project.tests.run.commit == project.git("rev-parse", "HEAD").strip()
    project.edit()
    assert project.record({"t::a": "passed"}) == []
    assert project.tests.cells["t::a"].change == "was failed"


def test_files_that_were_never_recorded_do_not_undo_each_other(tmp_path):
    save(tmp_path / "3.11" / "tests.xml", junit_run({"t::a": "failure"}, 0))
    save(tmp_path / "3.12" / "tests.xml", junit_run({"t::a": "passed"}, 1))
    assert read_overview([tmp_path]).tests.counts() == {"failed": 1}


@pytest.mark.parametrize("later", [{"t::b": "passed"}, {"t::a": "skipped"}], ids=["removed", "skipped"])
def test_only_a_complete_run_retires_a_failing_test(project, later):
    project.record({"t::a": "failure"}, "--complete")
    project.commit()
    assert project.record(later) == ["t::a"]
    project.commit()
    assert project.record(later, "--complete") == []
    assert project.tests.dropped == ([] if "t::a" in later else ["t::a"])


def test_a_run_that_could_not_collect_a_module_is_not_complete(project):
    project.record({"t::a": "failure"}, "--complete")
    project.commit()
    assert project.record({"u": "error"}, "--complete") == ["t::a", "u"]
    project.commit()
    assert project.record({"u.TestU::b": "passed"}) == ["t::a"]


def test_recording_a_file_again_at_a_later_commit_changes_nothing(project):
    project.record({"t::a": "failure"})
    project.commit()
    assert "already there" in tensorbaton("record", "tests.xml", cwd=project.folder).output
    assert read_overview([project.folder]).test_run_count == 1
