import re
import subprocess

import pytest
from sample_runs import bench_run, check_run, our_timing, save, timing
from stored_commands import tensorbaton

from tensorbaton_ci.attention import needing_attention
from tensorbaton_ci.dashboard.charts import scaling_curves
from tensorbaton_ci.dashboard.peers import against_peers, standings
from tensorbaton_ci.overview import read_overview


@pytest.fixture
def overview_of(tmp_path):
    def read(*documents):
        for number, document in enumerate(documents):
            save(tmp_path / f"{-number % 1000}.json", document)
        return read_overview([tmp_path])

    return read


def attention(overview):
    return [(item.kind, item.title) for item in needing_attention(overview)]


def test_checks_are_set_against_the_run_before(overview_of):
    overview = overview_of(
        check_run({"a.broke": "failed"}, 0),
        check_run(
            {
                "a.still": "failed",
                "a.broke": "passed",
                "a.mended": "failed",
                "a.lost": "passed",
                "a.gone": "passed",
            },
            1,
            complete=True,
        ),
        check_run(
            {
                "a.still": "crashed",
                "a.broke": "timeout",
                "a.mended": "passed",
                "a.lost": "not-run",
                "a.fresh": "known",
            },
            2,
            complete=True,
        ),
    )
    assert attention(overview) == [
        ("new failure", "a.broke"),
        ("failure", "a.still"),
        ("no longer run", "a.lost"),
        ("no longer run", "1 check"),
    ]
    cells = overview.columns[0].cells
    assert (cells["a.mended"].change, cells["a.fresh"].change) == ("was failed", "new")


def test_runs_of_one_contract_leave_the_others_standing(overview_of):
    partial = [check_run({"a.one": "passed"}, number) for number in (1, 2, 3)]
    overview = overview_of(check_run({"a.one": "failed", "b.two": "failed"}, 0), *partial)
    assert attention(overview) == [("failure", "b.two")]


def test_another_transport_or_device_gets_its_own_column(overview_of):
    settings = [{"implementation": "other"}, {"transport": "shm"}, {"transport": "mpi"}, {"device": "cuda"}]
    overview = overview_of(*(check_run({"a.one": "passed"}, **setting) for setting in settings))
    subjects = [column.subject for column in overview.columns]
    assert subjects == ["reference", "reference (cuda)", "reference (mpi)", "other"]


def test_a_broken_run_is_shown_as_broken_and_not_as_nothing_passed(overview_of):
    broken = check_run({}, 1, error="No module named 'x'", notices=["required, but did not run: mpi"])
    overview = overview_of(check_run({"a.one": "passed"}, 0), broken)
    assert [(item.kind, item.text) for item in needing_attention(overview)] == [
        ("broken run", "No module named 'x'"),
        ("failure", "required, but did not run: mpi"),
    ]
    assert overview.columns[0].counts() == {"passed": 1}


def test_timings_that_need_attention(overview_of):
    def run(n):
        timings = [
            our_timing("a.stepped", 1.5 if n >= 20 else 1),
            our_timing("a.mended", 1.5 if 10 <= n < 25 else 1),
            our_timing("a.faster", 0.5 if n >= 20 else 1),
            our_timing("a.jumped", 2 if n == 39 else 1),
            our_timing("a.off", 1, peer=0.25, target=2),
        ]
        dropped = [
            our_timing(name, 1) for name, last in (("a.just-gone", 38), ("a.long-gone", 9)) if n <= last
        ]
        return bench_run(timings + dropped, n)

    assert attention(overview_of(*map(run, range(40)))) == [
        ("slower", "a.stepped"),
        ("no longer run", "a.just-gone"),
        ("off target", "a.off"),
        ("maybe slower", "a.jumped"),
    ]


def test_two_files_of_one_commit_add_up(overview_of):
    overview = overview_of(bench_run([timing("test_a", 1)]), bench_run([timing("test_b", 1)]))
    assert (len(overview.current), attention(overview)) == (2, [])


def test_each_swept_numeric_parameter_makes_a_curve(overview_of):
    grid = [{"size": size, "ranks": 2, "sync": sync} for size in (1, 10) for sync in ("none", "notify")]
    (curve,) = scaling_curves(overview_of(bench_run(our_timing("a.b", 1, point) for point in grid)).current)
    assert curve.axis == "size"
    assert [(rest, list(points)) for (_, rest), points in curve.lines.items()] == [
        ("ranks=2, sync=none", [1, 10]),
        ("ranks=2, sync=notify", [1, 10]),
    ]


def test_a_projects_own_cases_stand_against_their_group_at_the_same_size(overview_of):
    medians = {("heap", 10): 3, ("sort", 10): 1, ("tree", 10): 1.05, ("heap", 99): 50}
    timings = [
        timing(f"{how}-{size}", median) | {"group": "sorting", "params": {"how": how, "size": size}}
        for (how, size), median in medians.items()
    ]
    current = overview_of(bench_run([*timings, timing("alone", 1), timing("apart", 2)])).current
    assert [
        (series.key.id, one.words, one.ratio.against)
        for series, one in against_peers(current, standings(current))
    ] == [
        ("test_speed.py::heap-10", "3\N{MULTIPLICATION SIGN} slower than", "sort-10"),
        ("test_speed.py::tree-10", "about as fast as", "sort-10"),
        ("test_speed.py::sort-10", "about as fast as", "tree-10"),
    ]


def test_the_page_bears_the_projects_name(tmp_path):
    def name(*options):
        assert tensorbaton("report", "run.json", *options, cwd=inner).status == 0
        return re.search("<h1>(.*)</h1>", (inner / "tensorbaton-report" / "index.html").read_text("utf-8"))[1]

    inner = save(tmp_path / "repository" / "inner" / "run.json", check_run({"a.one": "passed"})).parent
    subprocess.run(["git", "init", "-q", inner.parent], check=True, timeout=60)
    assert name() == "repository"
    save(inner / "run.json", bench_run([timing("test_a", 1)]) | {"commit_info": {"project": "timed"}})
    assert name() == "timed"
    (inner.parent / "pyproject.toml").write_text('[project]\nname = "declared"')
    assert (name(), name("--name=A & B")) == ("declared", "A &amp; B")


def test_a_folder_can_be_its_own_output_and_survives_a_bad_file(tmp_path):
    save(tmp_path / "out" / "check.json", check_run({"a.one": "failed"}))
    (tmp_path / "out" / "cut.json").write_text('{"benchmarks": [')
    pages = []
    for _ in range(2):
        status, output = tensorbaton("report", "out", "--out=out", cwd=tmp_path)
        assert (status, "cut.json: cut off" in output) == (0, True)
        pages.append((tmp_path / "out" / "index.html").read_text("utf-8"))
    assert pages[0] == pages[1]
    assert re.search(r"file left out.*cut\.json: cut off.*expected: 1\nseen: 2", pages[0], re.DOTALL)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["good.json", "bad/cut.json"], "cut.json: cut off"),
        (["good.json", "absent.json"], "absent.json"),
        (["bad"], "cut.json: cut off"),
        (["empty"], "no run files"),
    ],
)
def test_no_page_is_written_from_bad_arguments(tmp_path, paths, cause):
    save(tmp_path / "good.json", check_run({"a.one": "passed"}))
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "cut.json").write_text('{"checks": [')
    status, output = tensorbaton("report", *paths, cwd=tmp_path)
    assert (status, cause in output) == (2, True)
    assert not (tmp_path / "tensorbaton-report").exists()
