"""Closing a map: the end of the data, or a producer's failure."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import Call, Trial, check, expect, expect_equal, expect_raises, shown
from ._maps import WordMap, numbered, park_all


class _ProducerError(Exception):
    pass


def _expect_raised(call: Call[Any], expected: str) -> BaseException | None:
    error = call.wait(expected)
    expect(error, expected, f"it returned {shown(getattr(call, 'value', None))}")
    return error


@check("staging.close-lets-gets-drain", "safety", needs=["close"])
def close_lets_gets_drain(trial: Trial) -> None:
    """After a close, puts raise, and gets return what is complete and then raise."""
    staging = WordMap(trial)
    staging.fill(numbered([1, 2]))
    staging.raw.close()
    staging.expect_refusal("put", 3, "v3")
    if trial.claims("keyed"):
        staging.expect_refusal("get", 3)
    staging.raw.close()
    staging.expect_drained_as(numbered([1, 2]), "after close()")
    for _ in range(2):
        staging.expect_refusal("get")


@check("staging.close-wakes-every-waiter", "safety", needs=["capacity", "close"])
def close_wakes_every_waiter(trial: Trial) -> None:
    """A close makes every waiting call raise, and a put that raises has stored nothing."""
    empty, full = WordMap(trial, capacity=1), WordMap(trial, capacity=1)
    full.put(1, "v1")
    starts: list[Callable[[], Call[Any]]] = [empty.start_get] * 3
    starts += [partial(full.start_put, *entry) for entry in numbered([2, 3, 4])]
    if trial.claims("keyed"):
        starts += [partial(full.start_get, 7), partial(trial.start, "peek(7)", empty.peek, 7)]
    calls = park_all(starts, "its map is empty, or full")
    empty.raw.close()
    full.raw.close()
    for call in calls:
        _expect_raised(call, f"the waiting {call.name} to raise after close()")
    full.expect_drained_as(numbered([1]), "after close()")


@check("staging.close-passes-on-the-error", "behaviour", needs=["close"])
def close_passes_on_the_error(trial: Trial) -> None:
    """After `close(error)`, gets drain what is complete and then raise that error, whatever closes follow."""
    staging, idle = WordMap(trial), WordMap(trial)
    staging.put(1, "v1")
    get = idle.park_get()
    for one in (staging, idle):
        one.raw.close(_ProducerError("the disk is gone"))
        one.raw.close()  # as the end of a `with` block would
        one.raw.close(KeyError("a consequence"))
    error = _expect_raised(get, expected := "the waiting get to raise the error given to close()")
    expect(isinstance(error, _ProducerError), expected, f"it raised {shown(error)}")
    staging.expect_get((1, "v1"))
    for _ in range(2):
        with trial.expecting(expected := "get() on the drained map to raise the error given to close()"):
            error = expect_raises(staging.get, expected, _ProducerError)
        expect_equal(str(error), "the disk is gone", "the error's message")


@check("staging.close-withholds-incomplete-entries", "behaviour", needs=["close", "partial"])
def close_withholds_incomplete_entries(trial: Trial) -> None:
    """An entry that is incomplete at the close is neither returned nor waited for."""
    staging = WordMap(trial, components=2)
    staging.put(1, "a", [0])
    staging.raw.close()
    staging.expect_refusal("put", 1, "b", [1])
    staging.expect_refusal("get")
    if trial.claims("keyed"):
        staging.expect_refusal("get", 1)
