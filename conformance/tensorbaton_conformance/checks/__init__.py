"""The checks, one package per contract. This module holds all that they need from the harness."""

from ..registry import check
from ..results import Crash, Hang, NotOffered, NotRun, Verdict, Violation
from ..trial import Trial
from ..trial.calls import Call
from ..trial.expectations import expect, expect_close, expect_equal, expect_raises, shown
from ..trial.parties import Parties, Threads, in_batches, settle
from ..trial.processes import Link, Process
from ..trial.races import Race, Unsteerable, search
from ..workers.deadline import Deadline, poll_until
from ..workers.reaper import SHARED_MEMORY

__all__ = [
    "SHARED_MEMORY",
    "Call",
    "Crash",
    "Deadline",
    "Hang",
    "Link",
    "NotOffered",
    "NotRun",
    "Parties",
    "Process",
    "Race",
    "Threads",
    "Trial",
    "Unsteerable",
    "Verdict",
    "Violation",
    "check",
    "expect",
    "expect_close",
    "expect_equal",
    "expect_raises",
    "in_batches",
    "poll_until",
    "search",
    "settle",
    "shown",
]
