"""The faulty programs after which new ranks must be started, and the correct ones with unbuffered sends."""

from checked_programs import accused, missed, run_programs


def test_each_fault_is_named(tmp_path):
    run = run_programs(tmp_path, "-k", "test_stuck", "--tb=short", launched=False)
    assert missed(run, "test_stuck") == {}
    assert "timed out" not in run.output


def test_small_messages_hide_these_faults(tmp_path):
    assert accused(run_programs(tmp_path, "-k", "test_buffered"), "test_buffered") == {}


def test_unbuffered_sends_show_them_and_spare_correct_programs(tmp_path):
    run = run_programs(tmp_path, "-k", "test_buffered or test_right", "--tb-unbuffered")
    assert (accused(run, "test_right"), missed(run, "test_buffered")) == ({}, {})
