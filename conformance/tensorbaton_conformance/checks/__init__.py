"""The checks, one package per contract. This module holds all that they need from the harness."""

from tensorbaton._deadline import Deadline

from ..harness.calls import Call
from ..harness.expectations import expect, expect_close, expect_equal, expect_raises, shown
from ..harness.processes import Link, Process
from ..harness.registry import check
from ..harness.results import Crash, Hang, NotRun, Verdict, Violation
from ..harness.trial import SHARED_MEMORY, Trial

__all__ = [
    "SHARED_MEMORY",
    "Call",
    "Crash",
    "Deadline",
    "Hang",
    "Link",
    "NotRun",
    "Process",
    "Trial",
    "Verdict",
    "Violation",
    "check",
    "expect",
    "expect_close",
    "expect_equal",
    "expect_raises",
    "shown",
]
