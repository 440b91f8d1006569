"""Files that release 0.1.0 wrote for a small queue: as it was, then slowed, then with a wrong capacity."""

import json
import shutil
from pathlib import Path

import pytest
from stored_commands import tensorbaton

from tensorbaton_ci.attention import known_failures, needing_attention
from tensorbaton_ci.overview import read_overview
from tensorbaton_ci.reading import read_run
from tensorbaton_conformance.known_failures import read_known

STORED = Path(__file__).with_name("stored_by_0_1_0")
REASON = "put(2, 'v2') did not wait: it returned None"


def test_every_field_of_a_check_is_read():
    stored = json.loads((STORED / "check.json").read_text())["checks"]
    checks = read_run(STORED / "check.json").checks
    assert [{key: getattr(check, key) for key in stored[0]} for check in checks] == stored
    assert [check.seen for check in checks if check.status == "known"] == [REASON]


def test_a_history_shows_its_failures_timings_and_verdicts():
    overview = read_overview([STORED])
    assert (overview.check_run_count, len(overview.bench_runs), overview.left_out) == (2, 2, [])
    assert overview.tests is None
    (column,) = overview.columns
    assert column.counts() == {"passed": 1, "known": 1, "unsupported": 2, "not-run": 1}
    assert column.cells["staging.capacity-is-exact"].change == "was failed"
    assert [item.text for item in known_failures(overview)] == [REASON]
    assert [(item.kind, item.subject, item.text) for item in needing_attention(overview)] == [
        ("slower", "buffer", "8.39x against the old side, from 1.79 µs to 15.5 µs."),
        ("failure", "buffer", "required, but did not run: staging.keyed"),
    ]
    assert [len(series.medians) for series in overview.series] == [2]
    first = read_run(min(STORED.glob("history/*/*bench*"))).cases[0]
    assert [ratio.against for ratio in first.ratios] == ["queue.Queue", "memory copy"]
    assert all([first.p99, first.throughput, first.peak_memory])


def test_a_run_that_is_in_the_history_is_not_recorded_again(tmp_path):
    shutil.copytree(STORED / "history", tmp_path / "tensorbaton-history")
    status, output = tensorbaton("record", STORED, cwd=tmp_path)
    assert (status, output.count("already there"), "recorded" in output) == (0, 4, False)


@pytest.mark.parametrize(
    "option", ["--junit", "--markdown", "--github-benchmark", "--bencher-v0", "--bencher-v1"]
)
def test_it_is_exported(tmp_path, option):
    assert tensorbaton("export", STORED, option, "out", cwd=tmp_path).status == 0
    assert "staging.put-get" in (tmp_path / "out").read_text("utf-8")


def test_its_page_is_replaced(tmp_path):
    shutil.copy(STORED / "top-of-page.html", tmp_path / "index.html")
    assert tensorbaton("report", STORED, "--out=.", "--name=feeder", cwd=tmp_path).status == 0
    assert "<title>(2) feeder</title>" in (tmp_path / "index.html").read_text("utf-8")


def test_its_known_failures_are_read():
    assert read_known(STORED / "buffer.known.toml")["staging.capacity-is-exact"].reason == REASON
