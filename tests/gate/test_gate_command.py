"""`tensorbaton gate`, end to end. Starting its processes is what takes the time, so each run holds many cases."""

import signal
import subprocess
from xml.etree import ElementTree

import msgspec
import psutil
import pytest
from gated_projects import CLOCK, commit, environment, gate, git, write

from commands import TENSORBATON, tensorbaton, until
from tensorbaton_ci.verdicts import Comparison

LIBRARY = """
from .clock import clock, spend

NEW = False
calls = 0

def steady():
    spend(100)
    return 7

def scaled(size):
    spend(100 * (1.3 if NEW and size == "large" else 1))

def compacting():
    global calls
    calls += 1
    spend(50 + 500_000 * (NEW and calls % 5000 == 0))

def drain(items):
    spend(50 if NEW else 100)
    return items.pop()

def on_rank(rank):
    spend(1000 * (2 if NEW and rank == 1 else 1))

def tidy():
    total = 0
    for number in range(20_000 if NEW else 1):
        total += number

def parse():
    spend(4000 if NEW else 2000)
    tidy()

def answer():
    return 41 if NEW else 42

def sizes():
    return [1] if NEW else [1, 2]
"""
HEAD = """
import os, threading
import pytest
import fast

pytestmark = pytest.mark.benchmark(timer=fast.clock)
"""
TESTS = """
@pytest.fixture
def wrapped(benchmark):
    return lambda: benchmark(fast.steady)

def test_steady(wrapped, benchmark):
    assert wrapped() == 7
    assert benchmark.stats["mean"] == pytest.approx(1e-4)

@pytest.mark.parametrize("size", ["small", "large"])
def test_scaled(benchmark, size):
    benchmark(fast.scaled, size)

def test_compacting(benchmark):
    benchmark(fast.compacting)

class TestPedantic:
    def test_drain(self, benchmark):
        items, ended = list(range(23)), []
        options = {"setup": lambda: ((items,), {}), "teardown": ended.append}
        assert benchmark.pedantic(fast.drain, rounds=20, warmup_rounds=3, **options) == 0
        assert len(ended) == 23

def test_threaded(benchmark):
    def call():
        (thread := threading.Thread(target=fast.spend, args=[11_000 if fast.NEW else 10_000])).start()
        thread.join()
    benchmark.pedantic(call, rounds=30)

@pytest.mark.benchmark(timer=fast.clock, max_time=0.4)
def test_parse(benchmark):
    benchmark(fast.parse)

def test_answer(benchmark):
    assert benchmark(fast.answer) == 42

@pytest.mark.parametrize("size", fast.sizes())
def test_sizes(benchmark, size):
    benchmark(fast.steady)

def test_crash(benchmark):
    benchmark(lambda: os._exit(3) if fast.NEW else fast.steady())

@pytest.mark.skip(reason="no GPU")
def test_skipped(benchmark):
    pass

def test_no_benchmark():
    assert False
"""
STEADY = HEAD + "def test_steady(benchmark): benchmark(fast.steady)\n"


def project(folder, tests, **files):
    sources = {"src/fast/__init__.py": LIBRARY, "src/fast/clock.py": CLOCK, "tests/test_speed.py": tests}
    root = commit(folder / "my project", {**sources, ".gitignore": "results.json\nout/", **files})
    return write(root, {"src/fast/__init__.py": LIBRARY.replace("NEW = False", "NEW = True")})


def state(root):
    listing = git(root, "status", "--porcelain", "--ignored").splitlines()
    return [line for line in listing if line[3:] not in ("results.json", "out/")], git(
        root, "worktree", "list"
    )


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    settings = "[pytest]\naddopts = --benchmark-disable -n 2 -x\ntestpaths = tests\nfilterwarnings = error"
    root = project(
        folder := tmp_path_factory.mktemp("many"),
        HEAD + TESTS,
        **{"pytest.ini": settings, "far/test_far.py": STEADY},
    )
    write(
        root,
        {
            "src/fast/added.py": "",
            "tests/test_added.py": STEADY.replace("steady(", "added(") + "import fast.added",
        },
    )
    (folder / "tmp").mkdir()
    before = state(root)
    outputs = "--markdown=out/summary.md", "--junit=out/junit.xml"
    ran = gate(root, "main", *outputs, TMPDIR=str(folder / "tmp"), PYTHONDONTWRITEBYTECODE="")
    assert ran.status == 1, ran.output
    assert (state(root), list((folder / "tmp").iterdir())) == (before, [])
    ran.root = root
    return ran


@pytest.mark.xdist_group("many")
class TestManyCases:
    def test_each_case_gets_its_verdict(self, many):
        assert many.verdicts == {
            "test_steady": "same",
            "test_scaled[small]": "same",
            "test_scaled[large]": "slower",
            "test_compacting": "slower",
            "test_drain": "faster",
            "test_threaded": "same",
            "test_parse": "slower",
            "test_answer": "failed",
            "test_sizes[1]": "same",
            "test_sizes[2]": "missing",
            "test_crash": "failed",
            "test_added": "new",
        }, many.output
        assert "not run, as no GPU: tests/test_speed.py::test_skipped" in many.output
        assert "pytest did not collect far/test_far.py" in many.output
        assert "assert benchmark(fast.answer) == 42" in many.output
        assert "exited with status 3" in many.cases["test_crash"]["note"]

    def test_a_stall_on_every_5000th_call_counts_in_full(self, many):
        assert many.cases["test_compacting"]["estimate"]["ratio"] == pytest.approx(3, rel=0.15)

    def test_it_says_what_it_would_catch_and_measures_suspects_for_longer(self, many):
        steady, threaded, slower = (
            many.cases[f"test_{name}"] for name in ("steady", "threaded", "scaled[large]")
        )
        assert (steady["detectable"], threaded["detectable"]) == pytest.approx((0.05, 0.15))
        assert (steady["rounds"], slower["rounds"]) == (3, 5)

    def test_it_names_the_function_in_which_the_time_grew(self, many):
        first = many.cases["test_parse"]["grew"][0]
        assert (first["function"], first["place"]) == ("tidy", "src/fast/__init__.py:26")
        for text in (many.output, *(path.read_text() for path in (many.root / "out").iterdir())):
            assert "tidy (src/fast/" in text

    def test_its_files_can_be_read_back(self, many):
        assert msgspec.convert(many.document["tensorbaton"]["gate"], Comparison).exit_status == 1
        medians = {one["name"]: one["stats"]["median"] for one in many.document["benchmarks"]}
        assert medians["test_scaled[large]"] == pytest.approx(1.3e-4)
        assert ElementTree.parse(many.root / "out/junit.xml").getroot().get("failures") == "6"
        stored = (many.root / "results.json").rename(many.root / "out/.gate.json")
        assert tensorbaton(many.root.parent, "record", stored).status == 0
        stored.unlink()


def test_the_slowest_rank_counts(tmp_path):
    tests = """
@pytest.mark.ranks(2)
@pytest.mark.benchmark(timer=fast.clock, max_time=0.02)
def test_ranks(benchmark, tb_rank):
    benchmark(fast.on_rank, tb_rank.rank)
"""
    ran = gate(project(tmp_path, HEAD + tests), "HEAD", "--threshold=150%")
    case = ran.cases["test_ranks[2ranks]"]
    assert (ran.status, case["threshold"], case["new"] / case["old"]) == (0, 1.5, pytest.approx(2)), (
        ran.output
    )


def test_tests_that_are_in_each_others_way_are_timed_one_side_at_a_time(tmp_path):
    tests = f"""
def test_locked(benchmark):
    os.mkdir({str(tmp_path / "lock")!r})
    try:
        benchmark(fast.drain, [0] * 20_000)
    finally:
        os.rmdir({str(tmp_path / "lock")!r})
"""
    ran = gate(project(tmp_path, HEAD + tests), "HEAD", "--threshold=150%")
    assert (ran.status, ran.cases["test_locked"]["estimate"]["ratio"]) == (0, pytest.approx(0.5)), ran.output
    assert "one side at a time" in ran.output
    assert "FileExistsError" in ran.output


SKIPPED = """
@pytest.mark.skip
@pytest.mark.parametrize("name", ["first", "second", "third"])
def test_it(benchmark, name): pass
"""


@pytest.mark.parametrize(
    ("settings", "arguments", "left_out"),
    [
        ("-k 'not first'", [], ["first"]),
        ("--deselect tests/test_speed.py::test_it[third]", ["-k", "not first"], ["third"]),
        ("-k first", ["-k", "second"], []),
        ("--ignore=tests", [], ["first", "second", "third"]),
    ],
)
def test_cases_that_pytests_settings_leave_out_are_named(tmp_path, settings, arguments, left_out):
    ran = gate(project(tmp_path, HEAD + SKIPPED), "HEAD", "--", *arguments, PYTEST_ADDOPTS=settings)
    assert ran.verdicts == {f"test_it[{name}]": "missing" for name in left_out}, ran.output
    assert ran.status == (1 if left_out else 3)


def test_a_case_that_fails_only_on_the_old_side_is_not_a_pass(tmp_path):
    root = project(tmp_path, STEADY + "assert fast.NEW", **{"tests/test_other.py": HEAD + SKIPPED})
    ran = gate(root, "HEAD", "--", "tests/test_speed.py::test_steady", "tests/test_other.py::test_it[first]")
    assert (ran.status, ran.verdicts) == (3, {"test_steady": "not comparable"}), ran.output
    assert "AssertionError" in ran.cases["test_steady"]["note"]


@pytest.mark.parametrize(
    ("tests", "arguments", "message"),
    [
        ("def test_a(benchmark): benchmark(sum, [])", ["HEAD"], "the same place"),
        (STEADY, ["no-such-ref"], "names no commit"),
        (STEADY, ["HEAD", "--threshold=5"], "write a percentage"),
        (STEADY, ["HEAD", "--", "--no-such-option"], "unrecognized arguments"),
        ("def test_a(): pass", ["HEAD"], "no test that takes the `benchmark` fixture"),
    ],
    ids=["no project", "ref", "threshold", "option", "no benchmark"],
)
def test_what_cannot_be_compared_is_refused(tmp_path, tests, arguments, message):
    ran = gate(project(tmp_path, tests), *arguments)
    assert (ran.status, message in ran.output, ran.document) == (2, True, None), ran.output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_however_it_ends(tmp_path, number):
    hang = f"lambda: (open({str(tmp_path / 'began')!r}, 'w').close(), threading.Event().wait())"
    root = project(tmp_path, f"{HEAD}def test_hang(benchmark): benchmark({hang})")
    (scratch := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [*TENSORBATON, "gate", "HEAD"], cwd=root, env=environment(TMPDIR=str(scratch))
    ) as process:
        try:
            until((tmp_path / "began").exists, "the benchmark to begin")
            family = psutil.Process(process.pid).children(recursive=True)
            assert list(scratch.glob("*/old/*/src"))
        finally:
            process.send_signal(number)
    until(lambda: not list(scratch.iterdir()), "the copies to go")
    assert [one for one in family[1:] if one.is_running()] == []
    assert process.returncode != 0
