"""Hypothesis on several ranks.

Each rank runs its own Hypothesis from one seed. After every example the ranks share how it went, so that all
generate, shrink and stop alike.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from hypothesis import HealthCheck, Phase, reject, settings
from hypothesis.errors import StopTest, UnsatisfiedAssumption

from ...workers.agent import Abandoned, Rank
from ...workers.deadline import Deadline
from .. import private
from .marker import FIXTURES

__tracebackhide__ = True

_LONGEST_EXAMPLE = 2000  # characters
_WAIT_SECONDS = 3


class FailedElsewhere(Exception):
    """This rank is only keeping step."""

    consequence = True


class _OthersAreStuck(BaseException):
    """Hypothesis lets it through."""


@contextlib.contextmanager
def in_step(item: Any, rank: Rank, seed: int) -> Iterator[None]:
    test = getattr(item, "obj", None)
    if not (test and getattr(test, "is_hypothesis_test", False)):  # old versions export no function for it
        yield
        return
    is_machine = not hasattr(test, "hypothesis")
    own = private.hypothesis_settings(test) or getattr(item.cls, "settings", None) or settings()
    with contextlib.ExitStack() as stack:
        stack.enter_context(private.hypothesis_seeded(None if own.derandomize else seed))
        if not is_machine:
            private.set_hypothesis_settings(test, _settings_for(item, own))
            shared = _sharing_outcomes(test.hypothesis.inner_test, item, rank)
            stack.enter_context(private.replaced(test.hypothesis, "inner_test", shared))
        if not own.derandomize:
            chosen = item.config.getoption("hypothesis_seed", None) or seed
            item.add_report_section("call", "seed", f"--hypothesis-seed={chosen}" * (rank.rank == 0))
        try:
            yield
        except _OthersAreStuck as stuck:
            raise stuck.args[0] from None


def _settings_for(item: pytest.Item, own: settings) -> settings:
    """Without all that rests on a rank's own clock, files or results."""
    harmless = {HealthCheck.too_slow, *own.suppress_health_check}
    if not private.function_fixtures_taken(item) - FIXTURES - {"shared_tmp_path"}:
        harmless.add(HealthCheck.function_scoped_fixture)
    return settings(
        own,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        phases=[phase for phase in own.phases if phase not in (Phase.target, Phase.explain)],
        suppress_health_check=list(harmless),
    )


def _sharing_outcomes(test: Callable[..., Any], item: Any, rank: Rank) -> Callable[..., Any]:
    numbers, together, warned = itertools.count(), True, False
    patience = _WAIT_SECONDS * item.config.option.tb_patience

    @functools.wraps(test)
    def run_example(*arguments: Any, **keywords: Any) -> Any:
        nonlocal together, warned
        drawn = ", ".join(
            f"{name}={value!r}" for name, value in keywords.items() if name not in item.funcargs
        )
        example = re.sub(r" at 0x[0-9a-f]+", "", drawn)[:_LONGEST_EXAMPLE]
        rank.say_doing(f"Hypothesis was trying {example}")
        label, outcome, result = f"example {next(numbers)}", "passed", None
        error: BaseException | None = None
        try:
            result = test(*arguments, **keywords)
        except (UnsatisfiedAssumption, StopTest) as raised:
            outcome, error = "rejected", raised
        except (Exception, pytest.fail.Exception) as raised:
            outcome, error = "failed", raised
        outcomes = [outcome]
        if together:
            rank.announce(f"{label} {rank.rank}")
            if error and outcome == "failed" and not _all_get_there(rank, label, patience):
                error.add_note(
                    f"Falsifying example, not shrunk because other ranks did not finish it: {example}"
                )
                raise _OthersAreStuck(error)
            try:
                outcomes, examples = map(list, zip(*rank.gather_at(label, (outcome, example)), strict=True))
            except Abandoned:  # their strategies differ, or one has skipped the test
                together = False
            else:
                if len(set(examples)) > 1 and not warned and "{" not in example:  # a set prints in any order
                    warned = True
                    text = "the ranks drew different Hypothesis examples: a strategy depends on the rank, or on a set"
                    rank.post(("warning", ("UserWarning", text, str(item.path), item.location[1] + 1)))
        if "failed" in outcomes and outcome != "failed" and not isinstance(error, StopTest):
            raise FailedElsewhere(f"rank {outcomes.index('failed')} failed")
        if error:
            raise error
        if "rejected" in outcomes:
            reject()
        return result

    return run_example


def _all_get_there(rank: Rank, label: str, seconds: float) -> bool:
    deadline = Deadline(seconds)
    return all(rank.happens(f"{label} {other}", deadline.remaining() or 0) for other in range(rank.size))
