"""The marker and the options, as a user meets them: each run is a process of its own."""

import re
import shutil
import sys
from pathlib import Path

import pytest

LOST_UPDATE = """
@pytest.mark.interleave
def test_count():
    counter = Counter()
    together(counter.add, counter.add)
    print("counted", counter.count)
    assert counter.count == 2
"""


def test_a_failure_is_explained_replayed_and_remembered(project):
    found = project.write(LOST_UPDATE).pytest()
    assert found.status == 1
    assert "with 1 forced switch." in found.output
    assert re.search(r"^MainThread +worker 1 +worker 2$", found.output, re.M)
    assert re.search(
        r"^ +test_it.py:16 +self.count = seen \+ 1\n +>> stopped before writing count", found.output, re.M
    )
    assert "needs a free-threaded Python" in found.output or "free-threading" in sys.version
    assert found.output.count("\ncounted ") == 1

    replayed = project.pytest(*found.replay)
    assert (replayed.status, replayed.replay) == (1, found.replay)
    assert "assert 1 == 2" in replayed.output
    assert "failed last time" in project.pytest("--tb-seed", "7").output

    project.edit(
        "seen = self.count\n        self.count = seen + 1", "with LOCK:\n            self.count += 1"
    )
    project.edit("class Counter", "LOCK = threading.Lock()\nclass Counter")
    mended = project.pytest(*found.replay)
    assert mended.status == 1
    assert re.search(
        r"diverged at switch \d of \d: worker \d was to give way at what was line 16", mended.output
    )
    assert "1 test ran under 50 schedules" in project.pytest("--tb-schedules", "50").output


def test_a_breakpoint_may_be_added_for_the_replay(project):
    found = project.write(LOST_UPDATE).pytest()
    project.edit("seen = self.count\n", "seen = self.count\n        breakpoint()\n")
    ran = project.pytest(*found.replay, "-s", typed="p 'seen is', seen\nnext\ncontinue\n" * 2)
    assert ran.output.count("('seen is', 0)") == 2
    assert "assert 1 == 2" in ran.output
    assert "diverged" not in ran.output


def test_the_debugger_opens_in_the_thread_that_failed_or_is_stuck(project):
    ran = project.write("""
        @pytest.mark.interleave
        def test_raises():
            def work(secret=41):
                raise OSError
            together(work)

        @pytest.mark.interleave
        def test_deadlock():
            first, second = threading.Lock(), threading.RLock()
            def take(outer, inner, secret=42):
                with outer:
                    with inner:
                        pass
            together(lambda: take(first, second), lambda: take(second, first))
    """).pytest("--pdb", typed="p 'found', secret\ncontinue\n" * 2)
    assert "('found', 41)" in ran.output
    assert "('found', 42)" in ran.output
    assert "worker 1 waits for a lock that worker 2 holds" in ran.output
    assert "worker 2 waits for a lock that worker 1 holds" in ran.output
    assert re.search(r"holds the lock taken at test_it.py:\d+: with outer:", ran.output)


def test_unmarked_tests_with_xdist_and_coverage(project):
    pytest.importorskip("pytest_cov")
    project.write(
        LOST_UPDATE.replace("@pytest.mark.interleave", "")
        + """
def test_alone():
    pass

def test_only_in_some_schedules():
    counter = Counter()
    together(counter.add, counter.add)
    if counter.count == 1:
        counter.count = "a line that only a race reaches"

def test_skips():
    pytest.skip("as ever")

RUNS = []
def test_once_only():
    together(int, int)
    RUNS.append(1)
    assert len(RUNS) == 1
"""
    )
    ran = project.pytest(
        "--tb-interleave", "--tb-schedules=40", "-n2", "--cov=.", "--cov-report=term-missing"
    )
    assert "1 failed, 2 passed, 2 skipped" in ran.output
    assert "test_alone: no two threads ever overlapped" in ran.output
    assert "test_once_only: not interleaved, since it passes once, but cannot be run twice" in ran.output
    assert re.search(r"test_it.py +\d+ +0 +100%", ran.output)
    assert "assert 1 == 2" in project.pytest(*ran.replay).output


def test_fixtures_are_made_anew_even_after_a_deadlock_in_one(project):
    ran = project.write("""
        LOG, LOCK = [], threading.Lock()

        @pytest.fixture(scope="module")
        def wide():
            LOG.append("wide")

        @pytest.fixture
        def counter(wide):
            LOG.append("made")
            yield Counter()
            LOG.append("ended")

        @pytest.fixture
        def stuck_before(counter):
            LOCK.acquire()
            queue.Queue().get()

        @pytest.fixture
        def stuck_after(counter):
            yield
            threading.Event().wait()

        @pytest.mark.interleave(schedules=7)
        def test_first(counter):
            together(counter.add, int)
            assert counter.count == 1

        def test_seven_times():
            assert LOG == ["wide"] + ["made", "ended"] * 7

        @pytest.mark.interleave
        def test_set_up(stuck_before):
            pass

        @pytest.mark.interleave
        def test_teardown(stuck_after):
            pass

        def test_nothing_is_left(counter):
            assert LOG.count("made") == LOG.count("ended") + 1
            assert not LOCK.locked()
    """).pytest()
    assert "2 failed, 3 passed" in ran.output
    assert "MainThread waits in Queue.get" in ran.output
    assert "MainThread waits in Event.wait" in ran.output


def test_it_is_inert_where_it_is_not_used(project):
    ran = project.write("""
        import sys

        def test_before():
            assert not [name for name in sys.modules if "scheduling" in name or name == "numpy"]

        @pytest.mark.interleave(schedules=3)
        def test_marked():
            together(lambda: time.sleep(3600), int)

        def test_after(start=time.time()):
            import gc
            assert type(threading.Lock().acquire) is type(len)
            assert time.sleep.__self__ is time
            assert time.time() - start < 600
            assert sys.gettrace() is None and gc.isenabled()
    """).pytest("-W", "error")
    assert ran.status == 0, ran.output


def test_bad_input_is_named(project):
    ran = project.write("""
        @pytest.mark.interleave(schedules=0)
        def test_count(): pass

        @pytest.mark.interleave(shedules=5)
        def test_spelling(): pass

        @pytest.mark.interleave(watch=["no_such_package"])
        def test_watch(): pass
    """).pytest()
    assert "3 failed" in ran.output
    for message in ("must be a count from 1", "takes schedules, watch and early_timeouts", "no such module"):
        assert message in ran.output
    refused = project.pytest("--tb-replay=s1eNqLjjbQ")
    assert refused.status == 4
    assert "was all of it copied?" in refused.output


def test_an_interrupt_or_a_time_limit_ends_the_search(project):
    ran = project.write("""
        import os

        def spin():
            for _ in range(10**12):
                pass

        @pytest.mark.timeout(1)
        @pytest.mark.interleave
        def test_too_long():
            together(spin)

        @pytest.mark.interleave
        def test_interrupted():
            together(lambda: (os.kill(os.getpid(), signal.SIGINT), spin()))
    """).pytest()
    assert ran.status == 2
    assert "Failed: Timeout" in ran.output
    assert "KeyboardInterrupt" in ran.output


def test_an_interrupt_just_as_the_turn_is_given_away_waits_for_it(project):
    ran = project.write("""
        from tensorbaton_conformance.scheduling import threads, turns

        def release_and_interrupt(gate, release=turns.real_release):
            turns.real_release = release
            release(gate)
            signal.raise_signal(signal.SIGINT)

        @pytest.mark.interleave
        def test_interrupted():
            turns.real_release = release_and_interrupt
            try:
                together(lambda: [None for _ in range(10**12) if False])
            except KeyboardInterrupt:
                me = threads.managed[threading.get_ident()]
                print("has the turn:", me.scheduler.running is me, flush=True)
                raise
    """).pytest("-s")
    assert ran.status == 2
    assert "has the turn: True" in ran.output


def test_linearizable_prints_a_replay_too(project):
    found = project.write("""
        from hypothesis import strategies as st
        from tensorbaton_conformance import linearizable

        class Sum:
            total = 0

            def add(self, amount):
                self.total += amount
                return self.total

        def test_sum():
            linearizable(list, {"append": [(1,)]})
            linearizable(Sum, {"add": st.tuples(st.integers(1, 10**6))})
    """).pytest("--tb-schedules=200")
    assert "no serial order of the calls explains these results" in found.output
    replayed = project.pytest(*found.replay, "--tb-seed=3")
    assert re.findall(r"add\(\d+\)", replayed.output) == re.findall(r"add\(\d+\)", found.output) != []
    project.edit("linearizable(Sum", "print(Sum")
    assert "that this test does not make" in project.pytest(*found.replay).output


def test_the_example(project):
    shutil.copy(Path(__file__).parents[2] / "examples" / "test_double_buffer.py", project.file)
    ran = project.pytest("--runxfail", "--tb-schedules=100")
    assert "1 failed, 1 passed" in ran.output
    assert "buffer[:] = number" in ran.output
    assert project.pytest(*ran.replay, "--runxfail").status == 1
