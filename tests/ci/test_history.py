import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sample_runs import bench_run, check_run, commit, our_timing, save, timing
from stored_commands import tensorbaton

from tensorbaton_ci.history import store
from tensorbaton_ci.history.branch import synchronise
from tensorbaton_ci.overview import read_overview


def record(paths, history):
    return store.record(paths, history, lambda _, error: pytest.fail(str(error)))


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def series_of(folder, documents):
    for number, document in enumerate(documents):
        save(folder / f"{number}.json", document)
    return read_overview([folder]).series


def test_recording_again_changes_nothing(tmp_path):
    undated = check_run({"a.b": "passed"}, datetime=None)
    runs = [save(tmp_path / "a.json", bench_run([timing("test_a", 1, data=[1, 1])]))]
    runs.append(save(tmp_path / "b.json", undated))
    history = tmp_path / "history"
    assert [is_new for _, is_new in record(runs, history)] == [True, True]
    before = {path: path.stat().st_ino for path in files_in(history)}
    assert [is_new for _, is_new in record([*runs, history], history)] == [False, False]
    assert {path: path.stat().st_ino for path in files_in(history)} == before
    assert not any('"data"' in path.read_text() for path in before)

    overview = read_overview([*runs, history])
    assert (len(overview.bench_runs), overview.check_run_count) == (1, 1)


def test_an_unfit_file_is_an_error_and_holds_back_no_other(tmp_path):
    save(tmp_path / "good.json", bench_run([timing("test_a", 1)]))
    save(tmp_path / "worker.json", bench_run([timing("test_a", 1)], xdist=True))
    status, output = tensorbaton("record", "good.json", "worker.json", cwd=tmp_path)
    assert (status, "worker.json: its timings were taken under pytest-xdist" in output) == (2, True)
    assert len(files_in(tmp_path / "tensorbaton-history")) == 1


def test_jobs_of_the_same_second_and_commit_lose_nothing(tmp_path):
    runs = [save(tmp_path / f"{n}.json", bench_run([timing("test_a", 1 + n)])) for n in range(12)]
    with ThreadPoolExecutor(8) as jobs:
        list(jobs.map(lambda run: record([run], tmp_path / "history"), runs * 2))
    assert len(files_in(tmp_path / "history")) == 12
    assert sorted(read_overview([tmp_path / "history"]).series[0].medians) == list(range(1, 13))


def test_a_job_stopped_before_its_file_is_in_place_leaves_no_run(tmp_path, monkeypatch):
    run, history = save(tmp_path / "a.json", bench_run([timing("test_a", 1)])), tmp_path / "history"
    with monkeypatch.context() as killed:
        killed.setattr(Path, "replace", lambda draft, _: os.truncate(draft, 10))
        killed.setattr(Path, "unlink", lambda *_, **__: None)
        record([run], history)
    assert len(files_in(history)) == 1
    assert record([run], history)[0][1]
    overview = read_overview([history])
    assert (len(overview.bench_runs), overview.left_out) == (1, [])


def test_each_machine_python_rank_count_and_implementation_has_its_series(tmp_path):
    case = our_timing("a.b", 1)
    documents = [
        bench_run([case], 0),
        bench_run([case], 1, node="another runner", python_version="3.12.9"),
        bench_run([case], 2, cpu="Other CPU"),
        bench_run([case], 3, python_version="3.13.0"),
        bench_run([our_timing("a.b", 1, ranks=4)], 4),
        bench_run([our_timing("a.b", 1, implementation="other")], 5),
        bench_run([our_timing("a.b", 1, device="cuda")], 6),
        bench_run([case], 7, xdist=True),
    ]
    series = series_of(tmp_path, documents)
    assert [len(one.medians) for one in series] == [2, 1, 1, 1, 1, 1]
    assert not any(one.commits_absent for one in series)


def test_a_step_is_tied_to_commits_across_a_rename_and_a_late_rerun(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").write_text('[tool.tensorbaton.aliases]\n"a.old" = "a.new"')
    documents = [bench_run([our_timing("a.old" if n < 5 else "a.new", 1 + (n >= 12))], n) for n in range(24)]
    documents[3]["datetime"] = "2030-01-01T00:00:00+00:00"
    (series,) = series_of(tmp_path, documents)
    (step,) = series.standing_slowdowns
    assert series.commit_range(step) == f"{commit(11)[:10]}..{commit(12)[:10]}"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", *identity, "-C", folder, *arguments], text=True, timeout=60)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A shallow clone with work in progress, as the current folder."""
    origin, clone = tmp_path / "the origin", tmp_path / "a clone"
    git(tmp_path, "init", "-qb", "main", origin)
    for number in range(2):
        save(origin / "code.json", number)
        git(origin, "add", ".")
        git(origin, "commit", "-qm", "Change")
    git(tmp_path, "clone", "-q", "--depth=1", origin.as_uri(), clone)
    save(clone / "src" / "staged.json", 0)
    git(clone, "add", ".")
    monkeypatch.chdir(clone / "src")
    return clone


def test_jobs_that_push_at_once_all_reach_the_branch(tmp_path, clone):
    def state():
        return git(clone, "status", "--porcelain", "--branch"), git(clone, "for-each-ref")

    def job(number):
        history = tmp_path / f"job {number}"
        record([save(tmp_path / f"{number}.json", bench_run([timing("test_a", 1)], number))], history)
        return synchronise(history, "origin", "history")

    before = state()
    with ThreadPoolExecutor(4) as jobs:
        assert list(jobs.map(job, range(4))) == [1] * 4
    assert synchronise(tmp_path / "fresh", "origin", "history") == 0
    fetched = [json.loads(path.read_text()) for path in (tmp_path / "fresh").rglob("*.json")]
    assert {run["commit_info"]["id"] for run in fetched} == {commit(n) for n in range(4)}
    assert state() == before


def test_a_branch_of_code_is_never_written_to(tmp_path, clone):
    run = save(tmp_path / "a.json", bench_run([timing("test_a", 1)]))
    status, output = tensorbaton("record", run, "--branch=main", cwd=clone)
    assert (status, "something other than a history" in output) == (2, True)
    assert git(tmp_path / "the origin", "rev-list", "--count", "main") == "2\n"


def test_a_refused_push_is_an_error_and_keeps_the_run(tmp_path, clone):
    git(tmp_path / "the origin", "config", "receive.hideRefs", "refs/heads/history")
    run = save(tmp_path / "a.json", bench_run([timing("test_a", 1)]))
    status, output = tensorbaton("record", run, "--branch=history", cwd=clone)
    assert (status, "git push failed" in output) == (2, True)
    assert len(read_overview([clone / "tensorbaton-history"]).bench_runs) == 1
