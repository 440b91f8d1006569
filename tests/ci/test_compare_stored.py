from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sample_runs import HOSTILE, bench_run, check_run, our_timing, save, timing
from stored_commands import tensorbaton

from tensorbaton_ci.parsing import parse_run
from tensorbaton_ci.policy import Policy
from tensorbaton_ci.stored_comparison import compare_runs
from tensorbaton_ci.verdicts import SpeedVerdict

BASELINE = [timing("test_a", 1e-3), timing("test_b", 2e-3)]


@pytest.fixture
def compare(tmp_path):
    def run(old, new, *options, settings=""):
        (tmp_path / "pyproject.toml").write_text(settings)
        for name, side in (("old.json", old), ("new.json", new)):
            save(tmp_path / name, bench_run(side) if isinstance(side, list) else side)
        return tensorbaton("compare", "old.json", "new.json", *options, cwd=tmp_path)

    return run


def verdicts(old, new):
    runs = (parse_run(bench_run(side), "run.json") for side in (old, new))
    return [case.verdict for case in compare_runs(*runs, Policy()).cases]


def test_equal_runs_pass(compare):
    status, output = compare(BASELINE, BASELINE)
    assert (status, output.splitlines()[-1]) == (0, "2 cases: 2 same")
    assert "Warning" not in output


def test_a_table_never_replaces_a_run(compare, tmp_path):
    status, output = compare(BASELINE, BASELINE, "--junit", "old.json")
    assert (status, "old.json is an input" in output) == (2, True)
    assert "benchmarks" in (tmp_path / "old.json").read_text()


def test_a_slowdown_fails_and_shows_its_interval(compare):
    status, output = compare(BASELINE, [timing("test_a", 1.5e-3), timing("test_b", 1e-3)])
    assert status == 1
    assert "test_a slower 1 ms 1.5 ms +50.0% +32.9% to +69.3% 10%" in " ".join(output.split())
    assert output.endswith("1 slower, 1 faster\n")


def test_thresholds_come_from_the_project(compare):
    settings = '[tool.tensorbaton.thresholds]\ntest_a = "60%"'
    assert compare(BASELINE, [timing("test_a", 1.5e-3), BASELINE[1]], settings=settings).status == 0
    assert compare(BASELINE, [BASELINE[0], timing("test_b", 3e-3)], settings=settings).status == 1


def test_a_rename_fails_until_it_has_an_alias_and_is_then_judged(compare):
    renamed, slower = ([timing("test_c", seconds), BASELINE[1]] for seconds in (1e-3, 0.1))
    status, output = compare(BASELINE, renamed)
    assert (status, output.splitlines()[-1]) == (1, "3 cases: 1 missing, 1 new, 1 same")
    settings = '[tool.tensorbaton.aliases]\ntest_a = "test_c"'
    assert compare(BASELINE, renamed, settings=settings).status == 0
    assert "1 slower" in compare(BASELINE, slower, settings=settings).output


def test_missing_cases_can_be_allowed_but_not_all_of_them(compare):
    status, output = compare(BASELINE, BASELINE[:1], "--allow-missing")
    assert (status, "1 missing" in output) == (0, True)
    assert compare(BASELINE, [timing("test_c", 1)], "--allow-missing").status == 3


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (bench_run([]), "empty run"),
        (bench_run(BASELINE, xdist=True), "xdist"),
        (bench_run([BASELINE[0] | {"extra_info": {"worker": "gw1"}}]), "xdist"),
        (bench_run([BASELINE[0] | {"params": {"dir": "/tmp/pytest-0/popen-gw0/a"}}]), "xdist"),
        (check_run({"a.b": "passed"}), "check file"),
    ],
)
def test_an_unfit_run_is_refused_on_either_side(compare, document, cause):
    for name, sides in (("old.json", (document, BASELINE)), ("new.json", (BASELINE, document))):
        status, output = compare(*sides)
        assert (status, name in output, cause in output) == (2, True, True)


@pytest.mark.parametrize(
    "other", [{"cpu": "Other CPU"}, {"python_version": "3.13.0"}, {"free_threaded": True}]
)
def test_different_machines_are_named_and_not_judged(compare, other):
    elsewhere = bench_run([timing("test_a", 5e-3), BASELINE[1]], **other)
    for options, expected in (((), 3), (("--other-machine=fail",), 2), (("--other-machine=judge",), 1)):
        status, output = compare(BASELINE, elsewhere, *options)
        assert (status, "different machines" in output) == (expected, True)
    assert "2 not comparable" in compare(BASELINE, elsewhere).output


@pytest.mark.parametrize(("ratio", "status"), [(1.4, 0), (1.5, 3), (2.2, 3)])
def test_a_case_that_is_too_noisy_passes_only_if_it_measured_little_slower(compare, ratio, status):
    """Its fastest rounds are as fast as ever, as in a cache that now misses more often than not."""
    ended = compare(BASELINE, [timing("test_a", ratio * 1e-3, min=0.96e-3), BASELINE[1]])
    assert (ended.status, ended.output.splitlines()[-1]) == (status, "2 cases: 1 too noisy, 1 same")
    assert ("test_a measured at least 1.5x slower" in ended.output) == bool(status)


def test_a_comparison_that_judges_nothing_does_not_pass(compare):
    noisy = [timing("test_a", 1, 0.9)]
    for old, new in ((noisy, noisy), (BASELINE, bench_run(BASELINE, cpu="Other CPU"))):
        status, output = compare(old, new)
        assert (status, "Could not tell: no case could be judged" in output) == (3, True)


def test_another_host_of_the_same_kind_is_named_and_judged(compare):
    status, output = compare(BASELINE, bench_run([timing("test_a", 5e-3), BASELINE[1]], node="twin"))
    assert (status, "'host' and 'twin'" in output) == (1, True)


def test_other_rank_counts_are_not_judged():
    assert verdicts([our_timing("a.b", 1, ranks=2)], [our_timing("a.b", 3, ranks=4)]) == [
        SpeedVerdict.INCOMPARABLE
    ]


def test_implementations_are_paired_by_name_only_when_a_run_has_several():
    mine, theirs = our_timing("a.b", 1), our_timing("a.b", 5, implementation="other")
    assert verdicts([mine], [theirs]) == [SpeedVerdict.SLOWER]
    assert verdicts([mine, theirs], [theirs, mine]) == [SpeedVerdict.SAME] * 2


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        pytest.param(timing("a", 1), timing("a", 1.5, min=0.96), SpeedVerdict.NOISY, id="same fastest round"),
        pytest.param(timing("a", 1), timing("a", 100, min=0.96), SpeedVerdict.SLOWER, id="one fast round"),
        pytest.param(timing("a", 1, 0.6), timing("a", 1.3, 0.6), SpeedVerdict.NOISY, id="wide spread"),
        pytest.param(
            timing("a", 1, 0.6), timing("a", 3, 0.6), SpeedVerdict.SLOWER, id="beyond a wide spread"
        ),
        pytest.param(
            timing("a", 1, q3=30), timing("a", 3, q3=90), SpeedVerdict.SLOWER, id="pre-empted rounds"
        ),
        pytest.param(timing("a", 1, 0, 1), timing("a", 1.5, 0, 1), SpeedVerdict.NOISY, id="one round"),
        pytest.param(timing("a", 1, 0, 1), timing("a", 3, 0, 1), SpeedVerdict.SLOWER, id="one long round"),
        pytest.param(
            our_timing("a", 1, peer=1), our_timing("a", 1.5, peer=1.5), SpeedVerdict.NOISY, id="peer too"
        ),
        pytest.param(
            our_timing("a", 1, peer=1), our_timing("a", 1.5, peer=1), SpeedVerdict.SLOWER, id="peer same"
        ),
    ],
)
def test_what_counts_as_evidence(old, new, verdict):
    assert verdicts([old], [new]) == [verdict]


@pytest.mark.parametrize("slowed", [1, 10, 20])
def test_a_change_to_many_cases_is_not_taken_for_noise(slowed):
    old = [timing(f"test_{n}", 1) for n in range(20)]
    new = [timing(f"test_{n}", 1.25 if n < slowed else 1) for n in range(20)]
    assert verdicts(old, new).count(SpeedVerdict.SLOWER) == slowed


def test_processes_that_differ_by_chance_rarely_raise_an_alarm():
    """Each case of each run lands 7% off while its rounds look steady, which misleads a test on rounds."""
    random = np.random.default_rng(0)

    def run(first=1):
        factors = random.lognormal(0, 0.07, 40) * [first, *[1] * 39]
        return [timing(f"test_{n}", float(factor)) for n, factor in enumerate(factors)]

    assert sum(SpeedVerdict.SLOWER in verdicts(run(), run()) for _ in range(100)) <= 5
    assert sum(verdicts(run(), run(2))[0] is SpeedVerdict.SLOWER for _ in range(100)) >= 95


def test_names_stay_text_in_every_rendering(compare, tmp_path):
    old, new = ([timing(HOSTILE, seconds), timing("test_noisy", 1, 0.9)] for seconds in (1, 2))
    _, output = compare(old, new, "--markdown=out/summary.md", "--junit=out/junit.xml")
    shown = "test_speed.py::" + HOSTILE.replace("\x1b[2J\x00\ud800", r"\x1b[2J\x00\ud800")
    assert shown in output

    tokens = MarkdownIt("js-default", {"html": True}).parse((tmp_path / "out/summary.md").read_text("utf-8"))
    inline = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert [("text", shown)] in inline

    cases = ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase")
    outcomes = {case.get("name"): case[0].tag for case in cases}
    assert outcomes == {shown: "failure", "test_speed.py::test_noisy": "skipped"}
