"""Scripted scenes on the core: park several calls, then release them in a way that wake-up bugs cannot take.

Back-to-back calls from one thread usually run before any thread they wake, which is what the scenes need;
they are played a few times for when that is not so.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from .. import Call, Trial, check
from ._maps import Entry, WordMap, expect_at_most, expect_entries, numbered, park_all, results


def _repeats(trial: Trial) -> Iterator[int]:
    return trial.rounds(4, 100)


def _waiting_gets(staging: WordMap, count: int) -> list[Call[Any]]:
    return park_all([staging.start_get] * count, "the map is empty")


def _waiting_puts(staging: WordMap, entries: list[Entry]) -> list[Call[Any]]:
    return park_all((partial(staging.start_put, *entry) for entry in entries), "the map is full")


@check("staging.one-put-releases-one-get", "safety")
def one_put_releases_one_get(trial: Trial) -> None:
    """Of several waiting gets, each put releases one; the others go on waiting."""
    staging, entries = WordMap(trial, capacity=3), numbered(range(3))
    gets = _waiting_gets(staging, 3)
    for count, entry in enumerate(entries, 1):
        staging.put(*entry)
        expect_at_most(count, gets, f"{count} entries were put")
    expect_entries(results(gets, "there was a put for each get"), entries, "what the gets returned")


@check("staging.one-get-admits-one-put", "safety", needs=["capacity"])
def one_get_admits_one_put(trial: Trial) -> None:
    """Of several waiting puts, each get lets one in; the others go on waiting."""
    staging, entries = WordMap(trial, capacity=1), numbered(range(4))
    staging.put(*entries[0])
    puts, taken = _waiting_puts(staging, entries[1:]), []
    for count in (1, 2, 3):
        with trial.expecting("a waiting put to take the place that the last get freed"):
            taken.append(staging.get())
        expect_at_most(count, puts, f"{count} places were freed")
    results(puts, "there was a get for each put")
    staging.expect_drained_as([entry for entry in entries if entry not in taken], "after three gets")


@check("staging.bursts-wake-every-waiter", "safety", needs=["capacity"])
def bursts_wake_every_waiter(trial: Trial) -> None:
    """Several puts in a row release as many waiting gets, and several gets as many waiting puts."""
    first, held, second = numbered(range(3)), numbered(range(5)), numbered(range(5, 8))
    for _ in _repeats(trial):
        staging = WordMap(trial, capacity=5)  # neither burst takes it all the way to full or empty
        gets = _waiting_gets(staging, 3)
        staging.fill(first)
        expect_entries(results(gets, "three puts followed"), first, "what the gets returned")
        staging.fill(held)
        puts = _waiting_puts(staging, second)
        taken = staging.take(3)
        results(puts, "three gets made room")
        expect_entries(taken + staging.take(5), held + second, "the entries taken")


@check("staging.wake-ups-reach-the-right-side", "safety", needs=["capacity"])
def wake_ups_reach_the_right_side(trial: Trial) -> None:
    """When puts and gets wait at the same time, a wake-up meant for one kind is not spent on the other."""
    entries = numbered(range(4))
    for _ in _repeats(trial):
        staging = WordMap(trial, capacity=1)
        gets = _waiting_gets(staging, 4)
        with trial.expecting("four puts in a row to return at capacity 1, since four gets wait"):
            staging.fill(entries)
        expect_entries(results(gets, "four puts followed"), entries, "what the gets returned")
        staging.put(*entries[0])
        puts = _waiting_puts(staging, entries[1:])
        with trial.expecting("four gets in a row to return, since one entry is held and three puts wait"):
            expect_entries(staging.take(4), entries, "the entries taken")
        results(puts, "four gets followed")


@check("staging.overtaken-waiter-waits-again", "safety", needs=["capacity"])
def overtaken_waiter_waits_again(trial: Trial) -> None:
    """A woken call that finds its entry, or its place, taken by a newcomer goes back to waiting."""
    for _ in _repeats(trial):
        _overtake_get(trial)
        _overtake_put(trial)


def _overtake_get(trial: Trial) -> None:
    staging = WordMap(trial, capacity=2)

    def put_and_get() -> Entry:
        staging.put(1, "v1")
        return staging.get()

    gets = [staging.park_get(), trial.start("a get straight after a put", put_and_get)]
    expect_at_most(1, gets[::-1], "one entry was put")
    staging.put(2, "v2")
    expect_entries(results(gets, "two entries were put"), numbered([1, 2]), "what the two gets returned")


def _overtake_put(trial: Trial) -> None:
    staging, taken = WordMap(trial, capacity=1), []

    def get_and_put() -> None:
        taken.append(staging.get())
        staging.put(3, "v3")

    staging.put(1, "v1")
    puts = [staging.park_put(2, "v2"), trial.start("a put straight after a get", get_and_put)]
    expect_at_most(1, puts[::-1], "one place was freed")
    with trial.expecting("two gets to return, since two puts are under way"):
        rest = staging.take(2)
    results(puts, "every entry was taken")
    expect_entries(taken + rest, numbered([1, 2, 3]), "the entries taken")


@check("staging.waits-have-no-limit", "safety", needs=["capacity"])
def waits_have_no_limit(trial: Trial) -> None:
    """Calls without a timeout wait for as long as it takes, however many they are, and hold up no others."""
    empty, full, entries = WordMap(trial, capacity=1), WordMap(trial, capacity=1), numbered(range(25))
    full.put(*entries[0])
    gets = [empty.start_get() for _ in entries]
    puts = [full.start_put(*entry) for entry in entries[1:]]
    time.sleep(1.2)  # the wait is the subject: past the one second that a hidden timeout most often has
    for call in gets + puts:
        if call.finished:
            call.expect_waiting(f"{call.name} to be waiting still")
    empty.expect_sizes(0, when="while gets wait")
    full.expect_sizes(1, when="while puts wait")
    with trial.expecting("calls that have waited long to be served like any others"):
        empty.fill(full.take(len(entries)))
    results(puts, "every entry was taken")
    expect_entries(results(gets, "there was a put for each get"), entries, "what the gets returned")
