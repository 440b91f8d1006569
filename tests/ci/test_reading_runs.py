import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_runs import bench_run, check_run, our_timing, save, timing

from tensorbaton import FormatError
from tensorbaton_ci.parsing import parse_run
from tensorbaton_ci.reading import read_run, run_files

WHOLE = json.dumps(bench_run([timing("test_a", 1e-3)]), indent=2)


def test_reads_what_pytest_benchmark_writes(tmp_path):
    (tmp_path / "test_sum.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('n', [10, object()], ids=['ten', 'thing'])\n"
        "def test_id(benchmark, n):\n"
        "    benchmark.extra_info['format'] = 'csv'\n"
        "    benchmark.pedantic(id, (n,), rounds=7, iterations=100)\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "pytest_benchmark.plugin", "--benchmark-json=out.json"]
    subprocess.run(
        command, cwd=tmp_path, check=True, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, timeout=120
    )
    run = read_run(tmp_path / "out.json")
    assert [case.id for case in run.cases] == ["test_sum.py::test_id[ten]", "test_sum.py::test_id[thing]"]
    assert (run.cases[0].params, run.cases[0].rounds, run.flaw) == ({"n": 10}, 7, "")
    assert run.machine.python.endswith(f"3.{sys.version_info.minor}")


def test_reads_the_oldest_layout(tmp_path):
    document = {
        "benchmarks": [{"name": "test_a", "group": None, "stats": {"median": 2, "min": 0}}],
        "machine_info": {"processor": "x86_64", "python_version": "2.7.3"},
        "commit_info": {"id": "unversioned", "time": None},
        "datetime": "2015-08-15T00:01:46.250433",
    }
    run = read_run(save(tmp_path / "old.json", document))
    assert (run.cases[0].id, run.cases[0].minimum, run.commit) == ("test_a", 2, "")
    assert run.time.isoformat() == "2015-08-15T00:01:46.250433+00:00"


def test_our_cases_go_by_their_stable_id(tmp_path):
    timings = [our_timing("segments.round", 2e-3, {"ranks": 2}, peer=1e-3, target=1.5, device="cuda")]
    (case,) = read_run(save(tmp_path / "ours.json", bench_run(timings))).cases
    assert (case.id, case.ranks, case.subject) == ("segments.round[ranks=2]", 2, "reference (cuda)")
    assert case.ratios[0].misses_target


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "run.json").write_text(WHOLE, encoding, newline="\r\n")
    assert read_run(tmp_path / "run.json").cases[0].median == 1e-3


def test_a_file_cut_off_anywhere_is_called_so(tmp_path):
    path = tmp_path / "cut.json"
    for length in range(1, len(WHOLE), 3):
        path.write_text(WHOLE[:length])
        with pytest.raises(FormatError, match=r"cut\.json: cut off"):
            read_run(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<coverage/>", "not a JUnit file"),
        (b"<testsuites><testsuite>", "cut off"),
        (b"<testsuite>&</testsuite>", "not valid XML"),
        (b"\x1f\x8b\x08\xff\xfe", "not JSON"),
        pytest.param(b'{"a":' * 200_000, "not JSON|cut off", id="deep"),
        (WHOLE * 2, "not valid JSON"),
        ([{"name": "a", "value": 1}], "neither a pytest-benchmark file nor a check file"),
        ({"benchmarks": [{"name": "BM_copy", "real_time": 3}]}, "'BM_copy'.*missing required field `stats`"),
        ({"benchmarks": {"a": 1}}, "Expected `array`.*benchmarks"),
        (bench_run([timing("test_a", float("nan"))]), "test_a.*Expected `float`"),
        (bench_run([timing("test_a", 0)]), "> 0.*median"),
        (bench_run([timing("test_a", 1)] * 2), "test_a' occurs 2 times"),
        (bench_run([our_timing("a.b", 1, format=2)]), "format 2"),
        (check_run({"a.b": "passed"}, format=2), "format 2"),
        (check_run({"a.b": "green"}), "'green'.*status"),
        (check_run({"a.b": "passed"}, datetime="yesterday"), "ISO 8601"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, cause):
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(FormatError, match=rf"bad\.json: .*({cause})"):
        read_run(tmp_path / "bad.json")


def _places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from _places(node[key])


@pytest.fixture(scope="module")
def some_file(tmp_path_factory):
    return save(tmp_path_factory.mktemp("runs") / "run.json", {})


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_a_wrong_value_anywhere_is_read_or_refused(some_file, data):
    ours = our_timing("a.b", 1, {"size": 1}, peer=1)
    document = bench_run([ours]) if data.draw(st.booleans()) else check_run({"a.b": "failed"})
    places = list(_places(document))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = data.draw(st.sampled_from([None, True, -1, 0, 10**400, "", "x", [], [1], {}, {"a": []}]))
    try:
        run = parse_run(document, some_file)
    except FormatError as error:
        message = str(error)
    else:
        message = str(run.path)
    assert message.startswith(str(some_file))


def test_folders_are_searched_for_visible_json_and_xml_files(tmp_path):
    names = ["b.json", "c.XML", "deep/a.json", ".draft.json", ".git/c.json", "index.html"]
    files = [save(tmp_path / ".benchmarks" / name, {}) for name in names]
    assert list(run_files([tmp_path / ".benchmarks"])) == files[:3]
