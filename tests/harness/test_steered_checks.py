"""Checks that search for a schedule: what they steer, and how a failure is seen again."""

import os
import re
import shlex

import pytest

from commands import QUEUE, run_pytest, tensorbaton, write_queue, write_scopes

CHECK = "staging.races-lose-nothing"
ONLY = ["--only", CHECK, "--json", "results.json"]
LOCKED = "self.changed.notify_all()\n            return self.entries.popleft()"
UNLOCKED = "self.changed.notify_all()\n        return self.entries.popleft()"


def install(folder, source):
    (site := folder / "site-packages").mkdir(exist_ok=True)
    (site / "library.py").write_text(source)
    (folder / "wrapper.py").write_text("from library import StagingMap\n")
    return {"env": os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}}


def rerun_of(detail):
    return shlex.split(re.search(r"^Rerun: +tensorbaton (.*)$", detail, re.MULTILINE)[1])


def test_a_race_in_an_installed_library_is_found_replayed_debugged_and_mended(tmp_path):
    racy = install(tmp_path, QUEUE.replace(LOCKED, UNLOCKED))
    detail = tensorbaton(tmp_path, "check", "--impl", "wrapper.py", *ONLY, **racy).check(CHECK)["detail"]
    assert "library.py" in detail
    *_, token = rerun = rerun_of(detail)
    assert token.startswith("--replay=")

    again = tensorbaton(tmp_path, *rerun, "--json", "results.json", **racy)
    assert (again.status, rerun_of(again.check(CHECK)["detail"])) == (1, rerun)
    path = racy["env"]["PYTHONPATH"]
    options = ["--tb-impl=wrapper.py", f"--tb-only={CHECK}", token.replace("--", "--tb-", 1)]
    assert rerun_of(run_pytest(tmp_path, *options, PYTHONPATH=path).check(CHECK)["detail"]) == rerun

    debugged = tensorbaton(
        tmp_path, *rerun, "--pdb", input="p 'capacity', self.capacity\n" + "c\n" * 9, **racy
    )
    assert debugged.status == 1
    assert re.search(r"is stopped here.*\n> .*library\.py.*\n.*\n\(Pdb\) \('capacity', \d\)", debugged.output)

    mended = tensorbaton(tmp_path, *rerun, **install(tmp_path, QUEUE))
    assert mended.status == 0
    assert f"Steered {tmp_path}/site-packages/library.py" in " ".join(mended.output.split())


def test_the_debugger_opens_in_a_steered_process(tmp_path):
    id, bug = "storage.racing-processes-lose-nothing", "planted.storage.locked_against_threads_only"
    options = {
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, ["tests", "examples"]))}
    }
    ran = tensorbaton(tmp_path, "check", "--impl", bug, "--only", id, "--json", "results.json", **options)
    commands = "p 'locked', _lock.locked()\n" + "c\n" * 9
    debugged = tensorbaton(tmp_path, *rerun_of(ran.check(id)["detail"]), "--pdb", input=commands, **options)
    assert debugged.status == 1
    assert "(Pdb) ('locked', True)" in debugged.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--replay=s1nonsense"], "is not the token of a schedule"),
        (["--pdb", "--only", "staging"], "--pdb runs one check"),
        (["--pdb", "--only", "segments.barrier"], "runs on ranks"),
    ],
)
def test_what_cannot_be_replayed_is_refused(tmp_path, arguments, message):
    ran = tensorbaton(tmp_path, "check", *arguments)
    assert ran.status == 2
    assert message in " ".join(ran.output.split())


def test_a_thread_of_the_implementation_that_dies_fails_any_check(tmp_path):
    write_queue(
        tmp_path / "mine.py",
        size="t = threading.Thread(target=lambda: 1 / 0, name='tidier'); t.start(); t.join()",
    )
    id = "staging.put-then-get"
    ran = tensorbaton(tmp_path, "check", "--impl", "mine.py", "--only", id, "--json", "results.json")
    assert ran.status == 1
    assert "thread 'tidier' not to die" in ran.check(id)["detail"]
    assert "ZeroDivisionError" in ran.check(id)["seen"]


def test_code_that_waits_out_of_sight_runs_on_real_threads_and_says_so(tmp_path):
    waits = "while not self.puts: ctypes.CDLL(None).usleep(80_000)"
    write_queue(tmp_path / "mine.py", get=waits, put="self.puts += 1", end="import ctypes")
    ran = tensorbaton(tmp_path, "check", "--impl", "mine.py", *ONLY)
    assert (ran.status, ran.check(CHECK)["unsteered"]) == (0, True)
    assert f"on real threads: {CHECK}" in " ".join(ran.output.split())


def test_a_map_needs_no_capacity(tmp_path):
    (tmp_path / "mine.py").write_text(QUEUE.replace("dtypes, capacity=0):", "dtypes):\n        capacity = 0"))
    ran = tensorbaton(
        tmp_path, "check", "--impl", "mine.py", "--only", "staging.[cp]*", "--json", "results.json"
    )
    assert ran.status == 0
    assert ran.check("staging.put-then-get")["status"] == "passed"
    assert ran.check("staging.capacity-is-exact")["detail"] == "needs staging.capacity"
    assert "does not take capacity=" in " ".join(ran.output.split())


@pytest.mark.parametrize(("claims", "status"), [(set(), "unsupported"), ({"scopes.tasks"}, "failed")])
def test_scopes_of_a_thread_are_held_to_tasks_only_if_they_claim_them(tmp_path, claims, status):
    local = f"""
        CAPABILITIES = {claims}

        class _Local(threading.local):
            value = ""
            def get(self): return self.value
            def set(self, value): token, self.value = self.value, value; return token
            reset = set

        _prefix = _Local()
    """
    ran = tensorbaton(tmp_path, "check", "--impl", write_scopes(tmp_path, local), "--json", "results.json")
    assert (ran.status, ran.check("scopes.tasks-do-not-mix")["status"]) == (len(claims), status)
