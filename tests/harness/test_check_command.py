import os
import shlex
import xml.etree.ElementTree as ET

import pytest

from commands import tensorbaton, write_scopes

SWALLOWS_ERRORS = """
    correct = name_scope

    @contextlib.contextmanager
    def name_scope(prefix):
        with contextlib.suppress(BaseException), correct(prefix):
            yield
"""
SWALLOWED = "scopes.enter-and-leave"


def check(folder, *arguments):
    return tensorbaton(folder, "check", "--impl", "mine.py", "--json", "results.json", *arguments)


def test_a_correct_implementation_passes_what_it_offers_and_nothing_else(tmp_path):
    write_scopes(tmp_path, "__version__ = '1.2'")
    ran = check(tmp_path)
    assert ran.status == 0, ran.output
    assert (ran.document["format"], ran.document["implementation"], ran.document["version"]) == (
        1,
        "mine",
        "1.2",
    )
    assert {one["status"] for one in ran.document["checks"]} == {"passed", "unsupported"}
    assert ran.check("scopes.reset")["detail"] == "needs scopes.reset"
    assert ran.check("staging.put-then-get")["status"] == "unsupported"
    assert {path.name for path in tmp_path.iterdir()} <= {"mine.py", "results.json", "__pycache__"}


def test_a_failure_gives_a_command_that_repeats_it(tmp_path):
    write_scopes(tmp_path, SWALLOWS_ERRORS)
    ran = check(tmp_path, "--only", "scopes", "--seed", "7", "--", "-n", "2", "--junitxml=junit.xml")
    assert ran.status == 1
    lines = dict(line.split(":", 1) for line in ran.check(SWALLOWED)["detail"].splitlines()[:4])
    assert list(lines) == ["Rule", "Expected", "Seen", "Rerun"]
    assert "--seed 7" in lines["Rerun"]
    assert (
        ET.parse(tmp_path / "junit.xml").find(f".//testcase[@name='test_check[{SWALLOWED}]']/failure")
        is not None
    )
    again = tensorbaton(tmp_path, *shlex.split(lines["Rerun"])[1:])
    assert again.status == 1
    assert f"FAILED {SWALLOWED}" in again.output


def test_known_failures_are_written_honoured_and_found_stale(tmp_path):
    write_scopes(tmp_path, SWALLOWS_ERRORS)
    assert check(tmp_path, "--only", SWALLOWED, "--update-known").status == 1
    ran = check(tmp_path, "--only", SWALLOWED)
    assert (ran.status, ran.check(SWALLOWED)["status"]) == (0, "known")

    write_scopes(tmp_path)
    ran = check(tmp_path, "--only", SWALLOWED, "--strict-known")
    assert ran.status == 1
    assert f"{SWALLOWED} (the check passes)" in ran.output
    assert check(tmp_path, "--only", SWALLOWED, "--update-known").status == 0
    assert SWALLOWED not in (tmp_path / "mine.known.toml").read_text()


def test_a_requirement_that_did_not_run_fails(tmp_path):
    write_scopes(tmp_path)
    ran = check(tmp_path, "--only", "scopes.nesting", "--require", "scopes", "--require", "scopes.reset")
    assert ran.status == 1
    assert ran.document["notices"] == ["required, but did not run: scopes.reset"]


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("import no_such_thing", [], "mine.py does not import: ModuleNotFoundError"),
        ("os.abort()", ["--", "-n", "2"], "died of SIGABRT"),
        ("", ["--only", "staging"], "nothing of it ran: the staging contract is not offered"),
        ("", ["--only", "scope"], "did you mean 'scopes'"),
        ("", ["--require", "scopes.rest"], "did you mean 'scopes.reset'"),
        ("", ["--known", "absent.toml"], "no known-failures file absent.toml"),
        ("", ["--", "--no-such-option"], "--no-such-option"),
    ],
)
def test_a_broken_run_is_status_2_with_its_cause(tmp_path, source, arguments, message):
    write_scopes(tmp_path, source)
    ran = check(tmp_path, *arguments)
    assert ran.status == 2
    assert message in ran.output
    assert "Traceback" not in ran.output


def test_the_plugin_is_inert_elsewhere(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_nothing_heavy_was_imported():
            assert not {"numpy", "mpi4py", "tensorbaton", "tomlkit", "msgspec", "psutil"} & set(sys.modules)
        """
    )
    ran = pytester.runpytest_subprocess("-q")
    ran.assert_outcomes(passed=1)
    ran.stdout.no_fnmatch_line("*tensorbaton*")


def test_pythonpath_comes_before_an_installed_module_of_the_same_name(tmp_path):
    write_scopes(tmp_path, "__version__ = 'on the path'", name="plotly.py")
    arguments = "check", "--impl", "plotly", "--only", SWALLOWED, "--json", "results.json"
    ran = tensorbaton(tmp_path, *arguments, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert (ran.status, ran.document["version"]) == (0, "on the path"), ran.output
