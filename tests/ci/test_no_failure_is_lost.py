"""A failure in a stored file reaches the page and the exports, whatever else is stored beside it."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sample_runs import bench_run, check_run, gate_run, junit_run, our_timing, save, timing
from stored_commands import tensorbaton

import commands
from tensorbaton import FormatError
from tensorbaton_ci.overview import read_overview
from tensorbaton_ci.reading import read_run


class Shown(NamedTuple):
    failures: list[tuple[str, str]]
    """The suite and the name of each failure or error in the JUnit export."""
    markdown: str
    summary: str
    """The page's first section."""


def shown(folder, *documents, runs="runs"):
    for number, document in enumerate(documents):
        save(folder / runs / f"{-number % 1000}.json", document)
    for command in (["export", runs, "--junit=out.xml", "--markdown=out.md"], ["report", runs, "--out=."]):
        status, output = tensorbaton(*command, cwd=folder)
        assert status == 0, output
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    failed = [case for case in cases if {"failure", "error"} & {child.tag for child in case}]
    page = (folder / "index.html").read_text("utf-8")
    summary = page[page.index('<section id="attention"') : page.index("</section>")]
    names = [(case.get("classname"), case.get("name")) for case in failed]
    return Shown(names, (folder / "out.md").read_text("utf-8"), summary)


def with_failed_case(run, id, implementation=""):
    failure = {"id": id, "status": "failed", "seen": "a wrong sum", "detail": "Seen:     a wrong sum"}
    return run | {"tensorbaton": {"format": 1, "implementation": implementation, "failures": [failure]}}


def test_later_runs_of_other_checks_leave_a_failure_standing(tmp_path):
    later = [check_run({"a.one": "passed"}, number) for number in (1, 2, 3)]
    result = shown(tmp_path, check_run({"a.one": "passed", "a.two": "failed"}), *later)
    assert result.failures == [("reference", "a.two")]
    assert "a.two" in result.markdown
    assert ">1 check fails.<" in result.summary


@pytest.mark.parametrize(("status", "stands"), [("not-run", True), ("passed", False), ("known", False)])
def test_a_failure_stands_until_its_check_runs_again(tmp_path, status, stands):
    later = [check_run({"a.one": status}, number, complete=True) for number in (1, 2, 3, 4)]
    result = shown(tmp_path, check_run({"a.one": "crashed"}), *later)
    assert (bool(result.failures), "not run since" in result.summary) == (stands, stands)


def test_an_unmet_requirement_and_a_broken_run_outlast_runs_of_other_checks(tmp_path):
    unmet = "required, but did not run: mpi"
    runs = [
        check_run({"a.one": "passed"}, 0, notices=[unmet], complaints=[unmet]),
        check_run({"a.two": "passed"}, 1, error="the run was interrupted"),
        check_run({"a.three": "passed"}, 2),
    ]
    assert shown(tmp_path, *runs).failures == [("reference", "run"), ("reference", unmet)]
    assert shown(tmp_path, *runs, check_run({"a.one": "passed", "a.two": "passed"}, 3)).failures == []


def test_two_implementations_with_one_file_name_stay_apart(tmp_path):
    for folder, size in (("wrong", "1 + len"), ("right", "len")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "impl.py").write_text(
            "import collections\n"
            "class StagingMap:\n"
            "    def __init__(self, dtypes, capacity=0): self.entries = collections.deque()\n"
            "    def put(self, key, values): self.entries.append((key, values))\n"
            "    def get(self): return self.entries.popleft()\n"
            f"    def size(self): return {size}(self.entries)\n"
        )
        arguments = f"--impl={folder}/impl.py", "--only=staging.put-then-get", f"--json=runs/{folder}.json"
        assert commands.tensorbaton(tmp_path, "check", *arguments).status == (folder == "wrong")
    assert shown(tmp_path).failures == [("./wrong/impl", "staging.put-then-get")]


def test_their_timings_stay_apart_too_and_one_alone_keeps_its_history(tmp_path):
    def run(number, source):
        ours = {"format": 1, "implementation": "impl", "source": source}
        return bench_run([our_timing("a.b", 1, implementation="impl")], number) | {"tensorbaton": ours}

    def series():
        return [(one.key.subject, len(one.medians)) for one in read_overview([tmp_path]).series]

    for number, source in enumerate(["", "./a/impl"]):
        save(tmp_path / f"{number}.json", run(number, source))
    assert series() == [("impl", 2)]
    save(tmp_path / "other.json", run(2, "./b/impl"))
    assert series() == [("impl", 1), ("./a/impl", 1), ("./b/impl", 1)]


def test_a_failed_benchmark_replaces_its_last_timing(tmp_path):
    both = [our_timing("a.b", 1), our_timing("a.c", 1)]
    runs = [bench_run(both, 0), with_failed_case(bench_run([], 1), "a.b", "reference")]
    result = shown(tmp_path, *runs, bench_run(both, 2, cpu="Other CPU"))
    assert result.failures == [("benchmarks reference", "a.b")]
    assert "a wrong sum" in result.markdown
    assert ">1 benchmark fails.<" in result.summary

    status, output = tensorbaton("export", "runs/0.json", "runs/999.json", "--bencher-v0=b", cwd=tmp_path)
    assert (status, "these benchmarks failed" in output) == (1, True)
    assert list(json.loads((tmp_path / "b").read_text())) == ["reference/a.c"]
    assert shown(tmp_path, *runs, bench_run(both, 2)).failures == []


def test_a_projects_own_benchmarks_fail_in_pytest_benchmarks_file(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "test_speed.py").write_text(
        "def test_right(benchmark): benchmark.pedantic(sum, (range(99),))\n"
        "def test_wrong(benchmark): assert benchmark.pedantic(sum, (range(99),)) == 1\n"
        "def test_raises(benchmark): benchmark.pedantic(sum, (None,))\n"
        "def test_plain(): assert False\n"
    )
    command = [sys.executable, "-m", "pytest", "--benchmark-json=runs/bench.json"]
    # pytest-benchmark times nothing if it sees xdist's variables.
    variables = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    assert (
        subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, timeout=120).returncode == 1
    )
    names = [name for _, name in shown(tmp_path).failures]
    assert names == ["test_speed.py::test_wrong", "test_speed.py::test_raises"]


def test_benchmarks_that_run_could_not_start_are_a_broken_run(tmp_path):
    (tmp_path / "impl.py").write_text("import no_such_module")
    ran = commands.tensorbaton(tmp_path, "run", "--impl=impl.py", "--only=staging.pipeline", "--out=runs")
    result = shown(tmp_path)
    assert (ran.status, result.failures) == (2, [("impl", "run")])
    assert "no_such_module" in result.summary


def test_a_removed_benchmark_stops_failing_after_a_complete_run(tmp_path):
    failed = with_failed_case(bench_run([], 0), "test_speed.py::test_gone")
    same_commit = bench_run([timing("test_a", 1)], 0) | {"complete": True, "datetime": "2026-02-01"}
    assert len(shown(tmp_path, failed, same_commit).failures) == 1
    assert shown(tmp_path, failed, bench_run([timing("test_a", 1)], 1) | {"complete": True}).failures == []


def test_a_complete_run_on_another_machine_does_not_clear_a_failed_benchmark(tmp_path):
    failed = with_failed_case(bench_run([], 0), "test_speed.py::test_a")
    passing = [timing("test_a", 1)]
    assert shown(tmp_path, failed, bench_run(passing, 1, cpu="Other CPU") | {"complete": True}).failures
    assert not shown(tmp_path, failed, bench_run(passing, 1) | {"complete": True}).failures


@pytest.mark.parametrize(
    ("other", "stands"),
    [(bench_run([timing("test_b", 1)], 1), False), ({}, True), (junit_run({"test_more": "error"}, 1), True)],
    ids=["whole", "unreadable file", "module not collected"],
)
def test_a_benchmark_that_a_complete_run_could_not_read_was_not_removed(tmp_path, other, stands):
    failed = with_failed_case(bench_run([], 0), "test_more.py::test_wrong")
    tensorbaton("record", save(tmp_path / "failed.json", failed), cwd=tmp_path)
    save(tmp_path / "new" / "a.json", bench_run([timing("test_a", 1)], 1))
    save(tmp_path / "new" / "b.json", other)
    tensorbaton("record", "new", "--complete", cwd=tmp_path)
    failures = shown(tmp_path, runs="tensorbaton-history").failures
    assert (("benchmarks", "test_more.py::test_wrong") in failures) == stands


@pytest.mark.parametrize(
    ("later", "stands"),
    [
        ([], True),
        ([gate_run({"test_b": 1}, 2, against=0)], True),
        ([gate_run({"test_a": None}, 2, against=0)], True),
        ([gate_run({"test_a": 1}, 2, against=0)], False),
        ([gate_run({"test_a": 1}, 2, against=1), gate_run({"test_a": 0.8}, 3, against=2)], True),
        ([gate_run({"test_a": 1}, 2, against=1), gate_run({"test_a": 0.5}, 3, against=2)], False),
    ],
    ids=["alone", "other case", "no verdict", "mended", "inherited", "undone"],
)
def test_a_slowdown_that_the_gate_found_stands_until_it_is_undone(tmp_path, later, stands):
    result = shown(tmp_path, gate_run({"test_a": 2}, 1, against=0), *later)
    assert (("benchmarks", "test_speed.py::test_a") in result.failures) == stands
    assert (">1 case got slower.<" in result.summary) == stands


@pytest.mark.parametrize(("seconds", "name"), [(2e-3, "test_speed.py::test_a"), (1e-3, "gate")])
def test_a_gate_that_could_not_tell_is_no_pass(tmp_path, seconds, name):
    result = shown(tmp_path, gate_run({"test_a": None}, 1, against=0, new=seconds))
    assert result.failures == [("benchmarks", name)]
    assert "Nothing got slower" not in result.summary


def test_odd_files_in_a_folder_spoil_nothing(tmp_path):
    folder = tmp_path / "runs"
    save(folder / "check.json", check_run({"a.one": "failed"}))
    odd = {"a.json": "[1]", "b.json": "", "c.xml": "<testsuites><tests", "d.json": '{"checks": 3}'}
    for name, text in (odd | {"coverage.xml": "<coverage/>"}).items():
        (folder / name).write_text(text)
    os.mkfifo(folder / "pipe.json")
    (folder / "link.json").symlink_to("nowhere")
    result = shown(tmp_path)
    assert result.failures[-1] == ("reference", "a.one")
    assert ">6 files were left out.<" in result.summary

    status, output = tensorbaton("record", "runs", cwd=tmp_path)
    assert (status, output.count("left out")) == (2, 6)
    assert shown(tmp_path, runs="tensorbaton-history").failures == [("reference", "a.one")]


def test_many_odd_files_do_not_push_a_failure_out_of_the_job_summary(tmp_path):
    assert "a.one" in shown(tmp_path, check_run({"a.one": "failed"}), *[{}] * 60).markdown


def test_a_large_foreign_file_is_not_decoded(tmp_path):
    path = tmp_path / "data.json"
    path.write_text(json.dumps({"rows": [{"checks": {}}] * 200_000}))
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match="neither"):
            read_run(path)
        assert tracemalloc.get_traced_memory()[1] < 3 * path.stat().st_size
    finally:
        tracemalloc.stop()


def test_an_export_in_the_folder_does_not_bring_back_a_mended_failure(tmp_path):
    shown(tmp_path, junit_run({"t::a": "failure"}))
    (tmp_path / "out.xml").rename(tmp_path / "runs" / "export.xml")
    assert shown(tmp_path, junit_run({"t::a": "passed"}, 1)).failures == []


def _places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from _places(node[key])


@settings(
    max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_a_wrong_value_in_one_file_hides_no_other_files_failure(tmp_path, data):
    sweep = [our_timing("a.b", 1, {"size": size}, peer=1, target=0.5) for size in (1, 2)]
    grew = [{"function": "f", "place": "a.py:1", "old": 1, "new": 2}]
    kinds = [
        bench_run(sweep),
        gate_run({"test_a": 2}, 1, 0, grew=grew),
        check_run({"a.b": "known"}, 0, "odd"),
    ]
    document = data.draw(st.sampled_from(kinds))
    places = list(_places(document))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(
        st.sampled_from([None, True, -1, 0, 1e-320, 1e300, 10**400, "", "x", [1], {"a": []}])
    )
    result = shown(tmp_path, document, check_run({"a.one": "failed"}))
    assert ("reference", "a.one") in result.failures
    assert "a.one" in result.summary


@pytest.mark.parametrize(
    "mine",
    [
        "<h1>My home page</h1>",
        "<!doctype html><pre><title>tensorbaton report</title></pre>",
        '<p>It has <meta name="generator" content="tensorbaton"></p>',
    ],
)
def test_report_leaves_another_page_alone(tmp_path, mine):
    save(tmp_path / "check.json", check_run({"a.one": "passed"}))
    Path(tmp_path, "index.html").write_text(mine)
    assert tensorbaton("report", "check.json", "--out=.", cwd=tmp_path).status == 2
    assert Path(tmp_path, "index.html").read_text() == mine
