"""However a run ends, it leaves no process, folder or shared memory; and slowness or noise does it no harm."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from commands import TENSORBATON, tensorbaton, until, write_queue

# The import starts a daemon and makes a temporary folder. `get` makes shared memory, and says where it all is.
UNTIDY = """
    import subprocess, tempfile
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    tempfile.mkdtemp()
"""
WAITS = """
    import signal
    from multiprocessing.shared_memory import SharedMemory
    if not os.path.exists("waiting"):
        SharedMemory(create=True, size=1).unlink()  # starts the resource tracker
        if not os.fork():  # it keeps the tracker waiting, and outlives SIGTERM
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)
    open("draft", "w").write((memory := SharedMemory(create=True, size=1)).name)
    os.rename("draft", "waiting")
    while not os.path.exists("go"):
        time.sleep(0.01)
"""


def marked(folder):
    found = psutil.process_iter(["environ"])
    return [one for one in found if (one.info["environ"] or {}).get("RUN_UNDER_TEST") == str(folder)]


@pytest.mark.parametrize("number", [0, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    "command",
    ["check --only staging.put-then-get", "bench --only staging.put-get[size=16]"],
    ids=["check", "bench"],
)
def test_nothing_is_left(tmp_path, command, number):
    write_queue(tmp_path / "mine.py", get=WAITS + "    raise KeyError", end=UNTIDY)
    (temporary := tmp_path / "t").mkdir()
    with subprocess.Popen(
        [*TENSORBATON, *command.split(), "--impl", "mine.py"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(temporary), "RUN_UNDER_TEST": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            until((tmp_path / "waiting").exists, "the implementation to be called")
            process.send_signal(number) if number else (tmp_path / "go").touch()
            assert process.wait(120) != 0
            if number == signal.SIGKILL:
                until(lambda: not marked(tmp_path), "every process to end")
            assert (marked(tmp_path), list(temporary.iterdir())) == ([], [])
            assert not Path("/dev/shm", (tmp_path / "waiting").read_text()).exists()
        finally:
            for left in marked(tmp_path):
                left.kill()


def test_a_flood_of_output_is_not_stored(tmp_path):
    flood = """
        for _ in range(100):
            os.write(1, b"." * 2**20)
        print("stored", os.fstat(1).st_size, flush=True)
        os._exit(3)
    """
    write_queue(tmp_path / "mine.py", get=flood)
    ran = tensorbaton(tmp_path, "check", "--impl", "mine.py", "--only", "staging.put-then-get")
    assert (ran.status, "stored 0\n" in ran.output) == (1, True)
    assert len(ran.output) < 10_000


def test_a_slow_import_is_no_hang_and_shows_progress(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import threading, time\n"
        "from minimal.storage import SharedStorage\n"
        "threading.Thread(target=time.sleep, args=(999,), daemon=True).start()\n"
        "time.sleep(4)\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2] / "examples")}
    # The check starts a new interpreter, which imports it once more.
    ran = tensorbaton(
        tmp_path, "check", "--impl=mine.py", "--only=storage.attacher-exit-keeps-name", env=environment
    )
    assert ran.status == 0, ran.output
    assert "Still importing mine.py" in ran.output
