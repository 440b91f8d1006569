"""Whatever an implementation does to its process is one result, and the run goes on."""

import os
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from commands import write_scopes
from tensorbaton_conformance.options import Options
from tensorbaton_conformance.registry import find_check, load_checks
from tensorbaton_conformance.suite import Suite


def results(folder, changes, *ids, patience=1.0):
    with closing(Suite(Options(write_scopes(folder, changes), patience=patience))) as suite:
        return [suite.run(find_check(id)) for id in ids]


@pytest.mark.parametrize(
    ("misdeed", "status", "told"),
    [
        ("import ctypes; ctypes.string_at(0)", "crashed", ["SIGSEGV", "ctypes.string_at(0)"]),
        (
            "print('last' + ' words', flush=True); os._exit(0)",
            "crashed",
            ["exited with status 0", "last words"],
        ),
        ("os.kill(os.getpid(), 50)", "crashed", ["died of signal 50"]),
        ("raise SystemExit(0)", "failed", ["SystemExit"]),
        ("threading.Event().wait()", "timeout", ["every thread was waiting", "threading.Event().wait()"]),
        ("os.kill(os.getppid(), 9); threading.Event().wait()", "crashed", ["SIGKILL"]),
    ],
)
def test_a_misdeed_is_one_result(tmp_path, misdeed, status, told):
    changes = f"def device_scope(device):\n    {misdeed}\ndef current_device():\n    return None"
    bad, good = results(tmp_path, changes, "scopes.device-basic", "scopes.name-basic")
    assert (bad.status, good.status) == (status, "passed")
    assert [text for text in told if text not in bad.detail] == []


def test_a_spinning_check_meets_its_deadline(tmp_path):
    [result] = results(
        tmp_path, "def name_scope(prefix):\n    while True: pass", "scopes.name-basic", patience=0.03
    )
    assert result.status == "timeout"
    assert "still running after" in result.detail
    assert "while True: pass" in result.detail


def test_a_daemon_left_by_a_check_is_ended(tmp_path):
    changes = f"""
        def current_name_scope():
            import subprocess
            daemon = subprocess.Popen(["sleep", "300"], start_new_session=True)
            open({str(tmp_path / "pid")!r}, "w").write(str(daemon.pid))
            os._exit(1)
    """
    [result] = results(tmp_path, changes, "scopes.name-basic")
    assert result.status == "crashed"
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_check_that_kills_the_fork_server_leaves_nothing(tmp_path):
    changes = f"""
        def current_name_scope():
            folder = os.environ["TMPDIR"]
            open({str(tmp_path / "left")!r}, "w").write(f"{{os.getpid()}} {{folder}}")
            os.kill(os.getppid(), 9)
            threading.Event().wait(60)
    """
    [result] = results(tmp_path, changes, "scopes.name-basic")
    pid, folder = (tmp_path / "left").read_text().split(" ", 1)
    assert result.status == "crashed"
    assert "tb-check-" in folder
    assert not os.path.exists(folder)
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE


def test_threads_started_on_import_are_there_for_each_check(tmp_path):
    changes = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()

        def current_name_scope():
            return pool.submit(str, _prefix.get()).result()
    """
    assert [one.status for one in results(tmp_path, changes, "scopes.name-basic")] == ["passed"]


def test_a_broken_basic_is_one_failure_not_a_flood(tmp_path):
    with closing(Suite(Options(write_scopes(tmp_path, "current_name_scope = lambda: 'stuck/'")))) as suite:
        suite.selected = load_checks(["scopes"])
        ran = [suite.run(check) for check in reversed(suite.selected)]
    assert [one.id for one in ran if one.status.ran] == ["scopes.enter-and-leave"]
    assert "rests on scopes.enter-and-leave" in ran[0].detail


def test_files_named_for_a_check_are_removed(tmp_path):
    (tmp_path / "leaky.py").write_text(
        "class SharedStorage:\n"
        "    attach = close = None\n"
        "    @staticmethod\n"
        "    def create(shape, dtype='float32', name=None):\n"
        "        open(f'/dev/shm/{name}', 'x').close()\n"
        f"        open({str(tmp_path / 'made')!r}, 'w').write(f'/dev/shm/{{name}}')\n"
        "        raise RuntimeError\n"
    )
    basic = next(check for check in load_checks(["storage"]) if check.basic and not check.needs)
    with closing(Suite(Options(str(tmp_path / "leaky.py")))) as suite:
        assert suite.run(basic).status == "failed"
    assert not os.path.exists(Path(tmp_path, "made").read_text())
