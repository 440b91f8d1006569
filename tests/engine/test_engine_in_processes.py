"""The reference engine at exit, after a fork and under Ctrl-C."""

import signal
import subprocess
import sys
import textwrap


def run(program):
    header = "import os, sys, threading, time, tensorbaton as tb\n"
    command = [sys.executable, "-W", "ignore", "-c", header + textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_exit_finishes_pending_work_and_prints_each_unreported_failure_once():
    result = run("""
        engine = tb.Engine()
        v = engine.variable()
        engine.push(lambda: time.sleep(0.1), writes=[v])
        engine.push(lambda: engine.push(lambda: print("nested"), writes=[v]), writes=[v])
        engine.push(lambda: 1 / 0, reads=[v])
        tb.Engine().push(lambda: {}["dropped"])
    """)
    assert (result.returncode, result.stdout) == (1, "nested\n")
    assert result.stderr.count("ZeroDivisionError") == result.stderr.count("KeyError") == 1


def test_a_lost_failure_fails_the_program_after_its_other_exit_handlers():
    result = run("""
        import atexit, multiprocessing

        child = multiprocessing.get_context("fork").Process(target=lambda: tb.Engine().push(lambda: 1 / 0))
        child.start()
        child.join()
        atexit.register(print, child.exitcode)
        tb.Engine().push(lambda: 1 / 0)
    """)
    assert (result.returncode, result.stdout) == (1, "1\n")


def test_a_failure_that_was_raised_leaves_the_exit_status_alone():
    result = run("""
        engine = tb.Engine()
        engine.push(lambda: 1 / 0)
        try:
            engine.wait_all()
        except ZeroDivisionError:
            pass
    """)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_forked_child_is_refused_the_old_engine_and_drains_its_own():
    result = run("""
        import multiprocessing

        def child():
            for call in (engine.variable, engine.wait_all, lambda: engine.wait(v), lambda: engine.push(int)):
                try:
                    call()
                except RuntimeError as error:
                    print("fork" in str(error))
            engine.close()
            tb.Engine().push(lambda: (time.sleep(0.1), print("drained")))

        with tb.Engine() as engine:
            v, release = engine.variable(), threading.Event()
            engine.push(release.wait, writes=[v])
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join()
            release.set()
    """)
    assert (result.stdout.split(), result.stderr) == (["True"] * 4 + ["drained"], "")


def test_ctrl_c_ends_a_program_whose_operation_never_does():
    result = run("""
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with tb.Engine() as engine:
            engine.push(threading.Event().wait)
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            engine.wait_all()
    """)
    assert result.returncode == -signal.SIGINT
    assert result.stderr.endswith("KeyboardInterrupt\n")
