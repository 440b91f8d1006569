import tomllib

import pytest

from tensorbaton_ci.policy import Policy
from tensorbaton_ci.verdicts import Estimate, SpeedVerdict
from tensorbaton_conformance.settings import load_settings


def policy(toml):
    return Policy.from_settings(tomllib.loads(toml))


def test_the_longest_matching_pattern_sets_the_threshold():
    rules = policy("""
        threshold = "5%"
        [thresholds]
        "segments.*" = 0.3
        "segments.round[size=1,*]" = "150%"
        staging.put = 0.25
        test_parse = 0.4
    """)
    assert rules.threshold("engine.push") == 0.05
    assert rules.threshold("engine.push", contended=True) == 0.2
    assert rules.threshold("segments.round[size=10,ranks=2]") == 0.3
    assert rules.threshold("segments.round[size=1,ranks=2]") == 1.5
    assert rules.threshold("staging.put[size=1]") == 0.25
    assert rules.threshold("staging.put-get") == 0.05
    assert rules.threshold("tests/test_x.py::test_parse[big]") == 0.4


def test_aliases_follow_chains_and_keep_parameters():
    rules = policy('[aliases]\n"a.one" = "a.two"\n"a.two" = "a.three"\ntest_old = "test_new"')
    assert rules.current_name("a.one[size=1]") == "a.three[size=1]"
    assert rules.current_name("t.py::test_old[1]") == "t.py::test_new[1]"
    assert rules.current_name("a.other") == "a.other"


def test_a_rename_never_displaces_another_case():
    rules = policy('[aliases]\na = "c"\nb = "c"')
    assert rules.renamed({"a": 1, "c": 2}) == {"a": 1, "c": 2}
    assert rules.renamed({"a": 1, "b": 2}) == {"c": 1, "b": 2}


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("threshold = 10", 'percentage such as "15%"'),
        ("threshold = -0.1", "threshold is -0.1"),
        ("threshold = nan", "threshold is nan"),
        ("thresholds = 0.1", "must be a table"),
        ('[thresholds]\na = "lots"', "'a' is 'lots'"),
        ("[aliases]\na = 1", "as a string"),
        ('[aliases]\na = "b"\nb = "a"', "circle: a -> b -> a"),
        ('[aliases]\na = "a[1]"', "circle"),
    ],
)
def test_bad_settings_name_the_cause(toml, cause):
    with pytest.raises(ValueError, match=cause):
        policy(toml)


def test_a_misspelt_setting_is_refused(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.tensorbaton]\ncontended_threshold = "5%"\n')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"no key 'contended_threshold'.*contended-threshold"):
        load_settings()


@pytest.mark.parametrize(
    ("estimate", "verdict"),
    [
        (Estimate(1.15, 1.05, 1.25), SpeedVerdict.SLOWER),
        (Estimate(1.15, 0.99, 1.25), SpeedVerdict.NOISY),
        (Estimate(1.08, 1.07, 1.09), SpeedVerdict.SAME),
        (Estimate(1.0, 0.5, 2.0), SpeedVerdict.NOISY),
        (Estimate(0.8, 0.7, 0.9), SpeedVerdict.FASTER),
        (Estimate(0.8, 0.6, 1.1), SpeedVerdict.NOISY),
    ],
)
def test_verdicts(estimate, verdict):
    assert estimate.verdict(0.1) is verdict


def test_a_threshold_above_100_percent_also_holds_for_contended_cases():
    assert Policy.from_settings({"threshold": "400%"}).threshold("a", contended=True) == 4


@pytest.mark.parametrize("given", ["3%", "0.03"])
def test_the_option_replaces_both_defaults_but_not_a_cases_own_threshold(given):
    policy = Policy.from_settings({"contended-threshold": "50%", "thresholds": {"b": "30%"}}).overridden(
        given
    )
    assert [policy.threshold("a"), policy.threshold("a", True), policy.threshold("b")] == [0.03, 0.03, 0.3]
