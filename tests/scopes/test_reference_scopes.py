"""What the reference's scopes promise beyond the contract."""

import asyncio
import contextvars
import gc
import inspect
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorbaton as tb


def current():
    return tb.current_name_scope(), tb.current_device()


@pytest.fixture(autouse=True)
def _leaves_no_scope_open():
    yield
    assert current() == ("", None)


@pytest.mark.parametrize(
    ("prefix", "reset", "expected"),
    [("", False, "a/"), (None, False, "a/"), ("b/", False, "a/b//"), ("", True, ""), (None, True, "")],
)
def test_prefixes_are_taken_as_written(prefix, reset, expected):
    with tb.name_scope("a"), tb.name_scope(prefix, reset=reset):
        assert tb.scoped_name("w") == expected + "w"


@pytest.mark.parametrize(
    ("call", "argument", "error"),
    [
        (tb.name_scope, 3, TypeError),
        (tb.name_scope, 0, TypeError),
        (tb.name_scope, b"a", TypeError),
        (tb.scoped_name, 3, TypeError),
        (tb.device_scope, 0, TypeError),
        (tb.device_scope, "gpu:0", ValueError),
        (tb.device_scope, "cuda:-1", ValueError),
        (tb.carry_scopes, "work", TypeError),
    ],
)
def test_a_bad_argument_is_named(call, argument, error):
    with pytest.raises(error, match=repr(argument)):
        call(argument)


def test_devices_compare_by_value_and_none_clears():
    with tb.device_scope("cuda:9"):
        assert tb.current_device() == tb.Device("cuda", 9)
        with tb.device_scope(None):
            assert tb.current_device() is None
        with tb.device_scope(tb.Device("cpu")):
            assert str(tb.current_device()) == "cpu"


def test_one_scope_object_nests_and_is_shared_between_threads():
    scope = tb.name_scope("a")

    def nested():
        with scope, scope:
            return tb.current_name_scope()

    with scope, ThreadPoolExecutor(1) as pool:
        assert pool.submit(nested).result() == "a/a/"
        assert nested() == "a/a/a/"


def test_leaving_out_of_order_takes_out_that_scope_alone():
    a, device, b = tb.name_scope("a"), tb.device_scope("cuda:1"), tb.name_scope("b")
    for scope in (a, device, b):
        scope.__enter__()
    a.__exit__(None, None, None)
    assert current() == ("b/", tb.Device("cuda", 1))
    device.__exit__(None, None, None)
    assert current() == ("b/", None)
    b.__exit__(None, None, None)


def test_a_context_copied_into_another_thread_reads_empty():
    with tb.name_scope("a"), tb.device_scope("cuda:1"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(contextvars.copy_context().run, current).result() == ("", None)


def test_carried_scopes_replace_the_callers_and_leave_nothing():
    with tb.name_scope("a"), tb.device_scope("cuda:1"):
        carried = tb.carry_scopes(current)
    with tb.name_scope("other"):
        assert carried() == ("a/", tb.Device("cuda", 1))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(carried).result() == ("a/", tb.Device("cuda", 1))
        assert pool.submit(current).result() == ("", None)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_the_scopes():
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tb.name_scope("a"), receiver, sender:
        child = context.Process(target=lambda: sender.send(tb.current_name_scope()))
        child.start()
        child.join()
        assert receiver.poll()
        assert receiver.recv() == "a/"


def test_a_decorated_generator_keeps_its_inner_scopes_to_itself_on_any_thread():
    @tb.name_scope("g")
    def steps():
        with tb.name_scope("inner"):
            sent = yield tb.current_name_scope()
            try:
                yield sent, tb.current_name_scope()
            except KeyError:
                yield "caught", tb.current_name_scope()
        return tb.current_name_scope()

    assert inspect.isgeneratorfunction(steps)
    assert steps.__name__ == "steps"
    generator = steps()
    assert next(generator) == "g/inner/"
    assert current() == ("", None)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(generator.send, 7).result() == (7, "g/inner/")
    with tb.name_scope("caller"):
        assert generator.throw(KeyError()) == ("caught", "caller/g/inner/")
    with pytest.raises(StopIteration) as stop:
        next(generator)
    assert stop.value.value == "g/"


def test_a_decorated_generator_may_end_a_scope_of_its_caller():
    outer = tb.name_scope("outer")

    @tb.name_scope("g")
    def steps():
        outer.__exit__(None, None, None)
        yield
        yield tb.current_name_scope()

    with tb.name_scope("base"):
        outer.__enter__()
        assert list(steps()) == [None, "base/g/"]
        assert tb.current_name_scope() == "base/"


def test_collecting_an_abandoned_coroutine_does_not_end_a_live_calls_scope():
    @tb.name_scope("job")
    async def job(then):
        await asyncio.sleep(0)
        then()
        return tb.current_name_scope()

    abandoned = job(None)
    contextvars.copy_context().run(abandoned.send, None)
    assert asyncio.run(job(abandoned.close)) == "job/"


@pytest.mark.parametrize("ending", ["aclose", "collected", "loop shutdown"])
def test_an_async_generator_cleans_up_inside_its_scope(ending, caplog):
    seen, kept = [], []

    @tb.name_scope("g")
    async def steps(cleaned):
        try:
            yield tb.current_name_scope()
        finally:
            await asyncio.sleep(0)
            seen.append(tb.current_name_scope())
            cleaned.set()

    async def main():
        cleaned = asyncio.Event()
        kept.append(steps(cleaned))
        seen.extend([await anext(kept[0]), tb.current_name_scope()])
        if ending == "aclose":
            await kept[0].aclose()
        elif ending == "collected":
            kept.clear()
            gc.collect()
            await cleaned.wait()

    asyncio.run(main())
    assert seen == ["g/", "", "g/"]
    assert not caplog.records


def test_the_scope_of_a_generator_is_over_for_its_consumer_wherever_it_is_closed():
    def batches():
        with tb.name_scope("loader"), tb.device_scope("cuda:0"):
            yield

    with tb.name_scope("outer"):
        next(generator := batches())
        with tb.name_scope("inner"):
            assert tb.current_name_scope() == "outer/loader/inner/"
            with ThreadPoolExecutor(1) as pool:
                pool.submit(generator.close).result(60)
            assert (tb.current_name_scope(), tb.current_device()) == ("outer/inner/", None)
        assert tb.current_name_scope() == "outer/"


def test_the_scope_of_an_async_generator_is_over_once_another_task_has_closed_it():
    async def batches():
        with tb.name_scope("loader"):
            yield

    async def consume():
        await anext(generator := batches())
        await asyncio.ensure_future(generator.aclose())
        return tb.current_name_scope()

    assert asyncio.run(consume()) == ""
