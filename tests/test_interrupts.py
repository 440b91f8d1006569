"""Ctrl-C, or a signal handler that uses the same object, at each point in turn at which CPython could run one."""

import contextlib
import itertools
import os
import threading
import time

import numpy as np
import pytest

import tensorbaton as tb
from commands import until
from segments.segment_ranks import groups_of, segments_of, send
from tensorbaton._cached_op import blas
from tensorbaton._staging.shared import buffers
from tensorbaton._storage import mappings
from tensorbaton_conformance.scheduling import Session, settle

FINALIZERS = mappings.__file__, buffers.__file__


class Interrupt(KeyboardInterrupt):
    pass


def interrupt():
    raise Interrupt


class Moment:
    def __init__(self, number):
        self.number, self.place = number, None
        self._seen, self._handler, self._thread = itertools.count(), None, threading.get_ident()

    def hook(self, place):
        ours = place.takes_signals and place.file != __file__ and threading.get_ident() == self._thread
        # Python itself drops what is raised before a finalizer's first statement.
        ours = ours and not (place.source == "try:" and place.file in FINALIZERS)
        if self._handler and ours and next(self._seen) == self.number:
            handler, self._handler, self.place = self._handler, None, place
            handler()

    def during(self, call, handler=interrupt):
        """Whether the call ran to its end. An interrupt must come out of it."""
        self._handler = handler
        try:
            call()
        except Interrupt:
            return False
        finally:
            self._handler = None
        assert handler is not interrupt or not self.place, "the interrupt was swallowed"
        return True


def at_each_point(scenario, step=1):
    with Session(["tensorbaton"]) as session:
        for number in itertools.count(0, step):
            moment = Moment(number)
            run = session.run(lambda moment=moment: scenario(moment), hook=moment.hook)
            if run.failure:
                raise AssertionError(f"at {moment.place}") from run.failure.error
            if not moment.place:
                break
    assert number > 3


def started(function, *args):
    (thread := threading.Thread(target=function, args=args)).start()
    settle()
    return thread


def drained(staging):
    entries = []
    with contextlib.suppress(TimeoutError, tb.Closed):
        while True:
            entries.append(staging.get(timeout=1)[0])
    assert staging.nbytes() == 0
    return entries


def test_no_scope_stays_open():
    @tb.name_scope("decorated")
    def steps():
        with tb.device_scope("cuda:0"):
            yield
            yield

    def use():
        with tb.name_scope("a"), tb.device_scope("cuda:1"), contextlib.closing(steps()) as generator:
            next(generator), next(generator)

    def scenario(moment):
        with tb.name_scope("outer"):
            moment.during(use)
            assert (tb.current_name_scope(), tb.current_device()) == ("outer/", None)

    at_each_point(scenario)


def test_a_handler_may_use_scopes():
    def handler():
        before = tb.current_name_scope()
        with scope:
            assert tb.current_name_scope() == before + "a/"

    def use():
        with scope:
            assert tb.current_name_scope() == "a/"

    def scenario(moment):
        moment.during(use, handler)
        assert tb.current_name_scope() == ""

    scope = tb.name_scope("a")
    at_each_point(scenario)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("call", ["get", "hand-over", "clear"])
def test_an_interrupted_call_leaves_no_producer_asleep(call, ordered):
    def scenario(moment):
        staging = tb.StagingMap(["int64"], capacity=1, ordered=ordered)
        staging.put(0, [0])
        producer = started(staging.put, 1, [1])
        action = {"get": staging.get, "hand-over": lambda: staging.get(1), "clear": staging.clear}[call]
        finished = moment.during(action)
        rest = [0] if call == "hand-over" else [1]
        assert drained(staging) in ([rest] if finished else [rest, [0, 1]])
        producer.join()

    at_each_point(scenario)


@pytest.mark.parametrize("length", [1, 1000])
def test_an_interrupted_call_on_a_shared_map_harms_no_other_entry(length, monkeypatch):
    again = []
    monkeypatch.setattr(mappings.CtrlCAgain, "__del__", staticmethod(lambda: again.append(True)))

    def use(staging, got):
        again.clear()
        staging.put(1, [np.full(length, 1)])
        got.append(staging.get(1))
        if again:
            raise Interrupt

    def scenario(moment):
        staging, got = tb.StagingMap(["int64"], capacity=2, shared=True), []
        staging.put(0, [np.full(length, 0)])
        moment.during(lambda: use(staging, got))
        got += [staging.get(timeout=0) for _ in range(staging.size())]
        for key in (2, 3):
            staging.put(key, [np.full(length, key)], timeout=0)
        assert sorted(key for key, _ in got) in ([0], [0, 1])
        assert all(array.tolist() == [key] * length for key, (array,) in got)

    at_each_point(scenario, step=3)


def test_a_handler_may_use_a_shared_map():
    def scenario(moment):
        staging, got = tb.StagingMap(["int64"], shared=True), []

        def pass_on(key):
            staging.put(key, [np.full(1000, key)])
            got.append(staging.get(timeout=0))

        moment.during(lambda: pass_on(0), lambda: pass_on(1))
        assert sorted(key for key, _ in got) == ([0, 1] if moment.place else [0])
        assert all((array == key).all() for key, (array,) in got)

    at_each_point(scenario, step=3)


@pytest.mark.parametrize("key", [None, 0])
def test_an_interrupted_put_or_close_leaves_no_consumer_asleep(key):
    def scenario(moment):
        staging, got = tb.StagingMap(["int64"]), []
        consumer = started(lambda: got.extend(consume(staging)))
        moment.during(lambda: (staging.put(0, [0]), staging.close()))
        settle()
        assert staging.size() == 0
        with contextlib.suppress(tb.Closed):
            staging.put(1, [1])
            staging.close()
        consumer.join()
        assert len(set(got)) == len(got)

    def consume(staging):
        with contextlib.suppress(tb.Closed):
            while True:
                yield staging.get(key)[0]

    at_each_point(scenario)


def test_a_get_that_is_interrupted_while_it_waits_passes_its_wake_up_on():
    def scenario(moment):
        staging, got = tb.StagingMap(["int64"], capacity=1), []
        threads = [
            threading.Timer(1, lambda: got.append(staging.get()[0])),
            threading.Timer(2, lambda: [staging.put(key, [key]) for key in range(2)]),
        ]
        for thread in threads:
            thread.start()
        moment.during(staging.get)
        for thread in threads:
            thread.join()
        assert len(got) == 1

    at_each_point(scenario)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("handlers", ["put", "get", "get put", "put close"])
@pytest.mark.parametrize("call", ["put", "get"])
@pytest.mark.parametrize("held", [0, 1, 2])
def test_a_handler_may_use_the_map(held, call, handlers, ordered):
    def scenario(moment):
        staging, keys = tb.StagingMap(["int64"], capacity=2, ordered=ordered), itertools.count(9, -1)
        put, got = [], []

        def do(*names):
            for name in names:
                with contextlib.suppress(TimeoutError, tb.Closed):
                    if name == "put":
                        staging.put(key := next(keys), [0], timeout=1)
                        put.append(key)
                    else:
                        got.append(staging.get(timeout=1)[0]) if name == "get" else staging.close()

        do(*["put"] * held)
        moment.during(lambda: do(call), lambda: do(*handlers.split()))
        assert staging.size() <= 2
        assert sorted(got + drained(staging)) == sorted(put)

    at_each_point(scenario)


@pytest.mark.parametrize("busy", [False, True])
def test_an_interrupted_push_or_wait_is_whole_or_nothing(busy):
    def scenario(moment):
        engine, ran = tb.Engine(2), []
        a, b = engine.variable(), engine.variable()
        if busy:
            engine.push(lambda: threading.Event().wait(1), writes=[a])
        finished = moment.during(
            lambda: (
                engine.push(lambda: ran.append(1), [a], [b]),
                engine.wait(b),
                engine.wait_all(),
                engine.close(),
            )
        )
        engine.close()
        assert ran in ([[1]] if finished else [[], [1]])

    at_each_point(scenario)


@pytest.mark.parametrize("handler", ["push", "wait", "close"])
def test_a_handler_may_use_the_engine(handler):
    def scenario(moment):
        engine, pushed, ran = tb.Engine(2), [], []
        variable = engine.variable()

        def push():
            with contextlib.suppress(tb.Closed):
                token = object()
                engine.push(lambda: ran.append(token), writes=[variable])
                pushed.append(token)

        def wait(call):
            before = set(pushed)
            call(timeout=60)
            assert before <= set(ran)

        handlers = {"push": push, "wait": lambda: wait(engine.wait_all), "close": lambda: wait(engine.close)}
        moment.during(lambda: (push(), push(), engine.wait(variable), engine.close()), handlers[handler])
        assert sorted(map(id, ran)) == sorted(map(id, pushed))

    at_each_point(scenario)


def layer():
    graph = tb.Graph()
    graph.add("FullyConnected", graph.add_input("data"), name="fc", num_hidden=128, no_bias=True)
    return tb.CachedOp(graph, {"fc_weight": np.eye(128)})


@pytest.mark.parametrize("handler", ["interrupt", "call", "close"])
@pytest.mark.parametrize("planned", [False, True])
def test_a_cached_op_gives_back_blas_and_its_place(handler, planned):
    def scenario(moment):
        op, x = warm.clone(), np.ones((8, 128), "float32")
        if not planned:
            op._program._plans.clear()
            op._idle.clear()

        def call():
            with contextlib.suppress(tb.Closed):
                assert (op(data=x)[0] == x).all()

        moment.during(call, {"interrupt": interrupt, "call": call, "close": op.close}[handler])
        assert not blas._callers
        assert [library.get() for library in blas._libraries()] == limits
        started(call).join()

    (warm := layer())(data=np.ones((8, 128)))
    limits = [library.get() for library in blas._libraries()]
    at_each_point(scenario, step=1 if planned else 11)


@pytest.mark.parametrize("sync", ["notify", "notify_ack"])
def test_an_interrupted_reduce_never_mixes_two_rounds(sync):
    def scenario(moment):
        for sender in senders:
            send(sender, [moment.number], timeout=0)
        if not moment.during(lambda: reader.reduce(timeout=0)):
            with contextlib.suppress(TimeoutError):
                assert reader.reduce(timeout=0)[::2] == (2, moment.number)

    with segments_of(3, 1, topology=[[], [0], [0]], reduce="avg_received", sync=sync) as [reader, *senders]:
        at_each_point(scenario)


@pytest.mark.parametrize("sync", ["none", "notify", "notify_ack"])
def test_an_interrupted_store_or_push_sends_a_whole_message_or_none(sync):
    def scenario(moment):
        moment.during(lambda: send(sender, [2 * moment.number], timeout=0))
        sender.push()
        with contextlib.suppress(TimeoutError):
            assert reader.reduce(timeout=0)[2] in (None, 2 * moment.number)
        send(sender, [2 * moment.number + 1], timeout=0)
        assert reader.reduce(timeout=0)[::2] == (1, 2 * moment.number + 1)

    with segments_of(2, 1, sync=sync, reduce="sum_received") as [sender, reader]:
        at_each_point(scenario)


def test_an_interrupted_wait_leaves_the_segment_to_other_threads():
    def wait():
        with contextlib.suppress(TimeoutError):
            segment.reduce(timeout=0.001)

    def scenario(moment):
        moment.during(wait)
        assert not segment._lock._is_owned()

    with segments_of(2, 1) as [segment, _]:
        segment._edges._spin_seconds = 0
        segment._edges.own.bell.wait = lambda seconds: time.sleep(seconds)  # on the virtual clock
        at_each_point(scenario)


@pytest.mark.parametrize("handler", ["push", "reduce", "store"])
def test_a_handler_may_use_the_segment(handler):
    def scenario(moment):
        got = []

        def attempt(call):
            with contextlib.suppress(TimeoutError, RuntimeError):
                return call()

        def reduce():
            if result := attempt(lambda: first.reduce(timeout=0)):
                got.append(result[2].tolist())

        handlers = {
            "push": first.push,
            "reduce": reduce,
            "store": lambda: attempt(lambda: send(first, [7, 7], timeout=0)),
        }
        send(second, [moment.number] * 2, timeout=0)
        moment.during(
            lambda: (attempt(lambda: send(first, [np.ones(1), np.ones(1)], timeout=0)), reduce()),
            handlers[handler],
        )
        assert got == [[moment.number] * 2]
        assert second.reduce(timeout=0)[2].tolist() in ([1, 1], [7, 7])
        assert first.push() == 0

    with segments_of(2, 2, reduce="sum_received") as [first, second]:
        at_each_point(scenario)


def test_an_interrupted_barrier_keeps_its_count():
    def meet(group):
        with contextlib.suppress(TimeoutError):
            group.barrier(timeout=0)
            return True

    def scenario(moment):
        turn = first._barrier.passed
        assert not meet(second)
        moment.during(lambda: meet(first))
        assert first._barrier.passed != turn or meet(first)
        assert meet(second)

    with groups_of(2) as [first, second]:
        at_each_point(scenario)


def test_a_handler_may_close_the_group():
    def scenario(moment):
        first, second = groups[moment.number]
        with contextlib.suppress(TimeoutError):
            second.barrier(timeout=0)
        with contextlib.suppress(tb.Closed):
            moment.during(lambda: first.barrier(timeout=0), first.close)

    with contextlib.ExitStack() as stack:
        groups = {number: stack.enter_context(groups_of(2)) for number in range(0, 150, 2)}
        at_each_point(scenario, step=2)


def test_a_handler_may_close_the_segment():
    def scenario(moment):
        segment = next(segments)
        with contextlib.suppress(tb.Closed):
            moment.during(lambda: segment.exchange([1]), segment.close)

    with groups_of(1) as [group]:
        segments = (group.add_segment(number, 1) for number in itertools.count())
        at_each_point(scenario)


def test_an_interrupted_storage_leaves_no_name_and_the_interrupt_is_not_lost(monkeypatch):
    again, names = [], []
    monkeypatch.setattr(mappings.CtrlCAgain, "__del__", staticmethod(lambda: again.append(True)))

    def use():
        again.clear()
        names.append(name := f"interrupted-{os.urandom(8).hex()}")
        with tb.SharedStorage.create(1, name=name), tb.SharedStorage.attach(name, "int8"):
            pass
        if again:
            interrupt()

    at_each_point(lambda moment: moment.during(use))
    tb.sweep()
    until(lambda: not set(names) & set(os.listdir("/dev/shm")), "the names to go")
