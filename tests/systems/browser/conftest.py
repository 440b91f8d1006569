"""Set CHROMIUM if the browser is not `chromium` on PATH."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ci.sample_runs import bench_run, check_run, gate_run, junit_run, our_timing, save
from tensorbaton_ci.dashboard import write_report

expect.set_options(timeout=30_000)

CRASH = """\
Known:    The handle unmaps the block while an array points into it.
Seen:     its process died of SIGSEGV
Rerun:    tensorbaton check --impl 'my queue.py' --only engine.rule-3 --seed 0
"""
RACE = """\
E   assert 1 == 2, and a line that is far too long for the width of any telephone that is held upright

MainThread                    producer
---------------------------   --------------------
feed.py:31  batch = self._full.get()  # and a remark that runs on into the other column
>> stopped before batch.mean()
                              feed.py:26  buffer[:] = number
                              (waits)
!! raises AssertionError

Replay: pytest test_feed.py::test_prefetcher --tb-replay=s1eNqLjjYyMzTTMTYwMNAxNQCRaYk5xanIZKxOdLSBjqGBoaG5kam
"""


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """Writes the page for some runs, and returns its address."""

    def write(*documents):
        folder = tmp_path_factory.mktemp("runs")
        for number, document in enumerate(documents):
            save(folder / f"{number}.json", document)
        return write_report([folder], folder, "batchfeed").as_uri()

    return write


@pytest.fixture(scope="session")
def history(report):
    """Two implementations. `other` has a new hang and 20 known failures, and one case of `reference` got slower."""

    def timings(run):
        for size in (1, 100, 10_000):
            slowed = 1.5 if size == 100 and run >= 20 else 1
            yield our_timing("staging.put", 1e-5 * size * slowed, {"size": size}, peer=2e-5 * size, target=1)
        yield from (our_timing(f"engine.push-{n}", 1e-4) for n in range(60))

    passing = {f"{contract}.rule-{n}": "passed" for contract in ("staging", "engine") for n in range(25)}
    passing["staging.failed-get-of-known-key"] = "passed"
    other = passing | {f"engine.rule-{n}": "known" for n in range(20)}
    newest = check_run(
        other | {"staging.rule-7": "timeout"}, 1, "other", detail="Known:    It leaks.\nSeen:     a leak"
    )
    by_id = {check["id"]: check for check in newest["checks"]}
    by_id["engine.rule-3"]["detail"], by_id["staging.rule-7"]["detail"] = CRASH, "x" * 400
    runs = [bench_run(timings(run), run) for run in range(30)]
    return report(*runs, check_run(passing, 0), check_run(other, 0, "other"), newest)


@pytest.fixture(scope="session")
def project(report):
    """A project's own tests, and the gate on its own benchmarks."""
    tests = junit_run(
        {"test_feed::test_prefetcher": "failure", "test_feed::test_empty": "passed"}, detail=RACE
    )
    known = junit_run({"test_feed::test_last": "xfail"}, message="the last batch is dropped")
    grew = [{"function": "Feed.collate", "place": "feed.py:41", "old": 2e-4, "new": 7e-4}]
    gate = gate_run({"test_collate": 1.5, "test_stack": 1}, 1, against=0, grew=grew, detectable=0.06)
    gate["tensorbaton"]["gate"]["cases"][1]["grew"] = []
    for entry in gate["benchmarks"]:
        entry["group"] = "joining"
    return report(tests, known, gate)


@pytest.fixture(scope="session")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens an address offline. Any script error, or request for a second file, fails the test."""
    pages, trouble = [], []

    def open_page(address, **settings):
        page = browser.new_page(offline=True, **settings)
        pages.append(page)
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        page.goto(address, timeout=120_000)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble
