"""Races that packages on PyPI once had. Each test fails on the old release and passes on the fixed one.

`tox -e races-old` installs the old releases and sets RELEASES=old, under which a test must fail with the named error.
"""

import os
import sys
import threading
from pathlib import Path

import pytest
import urllib3

from tensorbaton_conformance import linearizable
from tensorbaton_conformance.scheduling import Deadlock

sys.path.insert(0, str(Path(__file__).parents[2] / "scheduling"))
from racy.common import together


def used_to_raise(error):
    return pytest.mark.xfail(
        os.environ.get("RELEASES") == "old", reason="the old release", raises=error, strict=True
    )


@used_to_raise(AssertionError)
def test_cachelib_counts_every_increment():
    from cachelib import SimpleCache

    linearizable(SimpleCache, {"inc": [("a",)], "add": [("a", 5), ("b", 1)], "get": [("a",), ("b",)]})


@used_to_raise(AssertionError)
@pytest.mark.interleave
def test_cachetools_gives_all_callers_one_value():
    from cachetools import cached

    connect, got = cached({}, lock=threading.Lock())(lambda: object()), []
    together(*[lambda: got.append(connect())] * 2)
    assert got[0] is got[1]


@used_to_raise((AssertionError, AttributeError))
@pytest.mark.interleave
def test_sqlparse_makes_its_lexer_once(monkeypatch):
    import sqlparse

    monkeypatch.setattr(sqlparse.lexer.Lexer, "_default_instance", None, raising=False)
    monkeypatch.setattr(sqlparse.lexer.Lexer, "_default_intance", None, raising=False)

    def tokenize():
        assert next(sqlparse.lexer.tokenize("select"))[0] is sqlparse.tokens.DML

    together(tokenize, tokenize)


@used_to_raise(urllib3.exceptions.ClosedPoolError)
@pytest.mark.interleave
def test_urllib3_keeps_a_pool_open_while_it_is_in_use():
    manager = urllib3.PoolManager(num_pools=1)

    def prepare(port):
        manager.connection_from_host("localhost", port)._get_conn()  # it does not connect

    together(lambda: prepare(1), lambda: prepare(2))


@used_to_raise(AssertionError)
@pytest.mark.interleave
def test_watchdog_starts_a_watch_that_is_added_during_its_own_start():
    from watchdog.events import FileSystemEventHandler
    from watchdog.observers.api import BaseObserver, EventEmitter

    class Emitter(EventEmitter):
        def queue_events(self, timeout):
            self.stopped_event.wait(timeout)

    observer = BaseObserver(Emitter)
    together(observer.start, lambda: observer.schedule(FileSystemEventHandler(), "."))
    started = [emitter.is_alive() for emitter in observer.emitters]
    observer.stop()
    assert started == [True]


@used_to_raise(Deadlock)
@pytest.mark.interleave
def test_watchdog_debouncer_delivers_an_early_event():
    from watchdog.utils.event_debouncer import EventDebouncer

    delivered = threading.Event()
    debouncer = EventDebouncer(1, lambda events: delivered.set())
    debouncer.start()
    debouncer.handle_event("changed")
    delivered.wait()
    debouncer.stop()


@used_to_raise(AssertionError)
@pytest.mark.interleave
def test_watchdog_queue_skips_a_repeat():
    from watchdog.utils.bricks import SkipRepeatsQueue

    events = SkipRepeatsQueue()
    together(*[lambda: events.put("changed")] * 2)
    assert events.qsize() == 1


@used_to_raise(AssertionError)
@pytest.mark.interleave
def test_cachetools_computes_a_missing_value_once():
    from cachetools.func import lru_cache

    computed = []
    load = lru_cache()(computed.append)
    together(*[lambda: load("key")] * 2)
    assert computed == ["key"]
