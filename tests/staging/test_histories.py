"""The search and the drawing, on histories of the staging model."""

import itertools
import random

import pytest

from tensorbaton_conformance.histories import PENDING, Operation, Raised, Recorder, render
from tensorbaton_conformance.histories.search import final_state, with_waiters_last
from tensorbaton_conformance.models.staging import Call, StagingModel
from tensorbaton_conformance.results import NotRun

MODEL = StagingModel(capacity=2)


def put(thread, key, start, end, words=None):
    call = Call("put", key, words or f"v{key}")
    return Operation(thread, "put", (call,), start, end, PENDING if end is None else None)


def get(thread, key, start, end, args=()):
    return Operation(thread, "get", (Call("get", *args),), start, end, (key, f"v{key}"))


def size(thread, result, start, end):
    return Operation(thread, "size", (Call("size"),), start, end, result)


def made(call, start, end=None, result=PENDING):
    return Operation(f"t{start}", call.name, (call,), start, end, result)


def is_illegal(history, model=MODEL):
    return final_state(history, model) is None


FULL = (put("a", 1, 1, 2), put("a", 2, 3, 4))


@pytest.mark.parametrize(
    ("history", "legal"),
    [
        ((get("b", 1, 1, 3), put("a", 1, 2, 4)), True),
        ((get("b", 1, 1, 2), put("a", 1, 3, 4)), False),
        ((put("a", 1, 1, None), get("b", 1, 2, 3)), True),
        ((put("a", 1, 1, None), size("b", 0, 2, 3)), True),
        ((put("a", 1, 1, None), size("b", 1, 2, 3), size("b", 0, 4, 5)), False),
        ((*FULL, put("a", 3, 5, 6), get("b", 3, 7, 8, (3,))), False),
        ((*FULL, put("a", 3, 5, 7), get("b", 3, 6, 8, (3,))), True),
    ],
)
def test_verdicts(history, legal):
    assert is_illegal(history) != legal


def test_running_out_of_budget_is_neither_verdict():
    for count, legal in ((6, True), (5, False)):
        history = (*(put(f"t{key}", key, key, 10 + key) for key in range(6)), size("z", count, 30, 31))
        with pytest.raises(NotRun) as caught:
            final_state(history, StagingModel(), budget=5)
        assert caught.value.outcome.undecided
        assert is_illegal(history, StagingModel()) != legal


def random_history(rng):
    ticks = rng.sample(range(12), 12)
    spans = sorted(sorted(ticks[at : at + 2]) for at in range(0, 12, 2))
    makers = [put, put, put, get, get, size]
    return tuple(rng.choice(makers)(f"t{at}", rng.randrange(3), *span) for at, span in enumerate(spans))


def explains(order):
    states = [MODEL.initial()]
    for operation in order:
        states = [after for state in states for after in MODEL.step(state, operation)]
    return states and not any(late.precedes(early) for early, late in itertools.combinations(order, 2))


def legal_history(rng):
    """A serial run of the model, with each call stretched over those around it."""
    state, operations = MODEL.initial(), []
    for moment in range(12):
        name = rng.choice(["put", "put", "get", "size"])
        call = Call(name, rng.randrange(3), f"v{moment}") if name == "put" else Call(name)
        if outcomes := MODEL.outcomes(state, call):
            result, state = rng.choice(outcomes)
            start, end = moment - 2 * rng.random(), moment + 2 * rng.random()
            operations.append(Operation(f"t{moment}", name, (call,), start, end, result))
    return tuple(sorted(operations, key=lambda operation: operation.start))


def test_the_search_agrees_with_trying_every_order():
    rng, verdicts = random.Random(1), set()
    for _ in range(30):
        for history in (random_history(rng), legal_history(rng)[:5]):
            legal = any(map(explains, itertools.permutations(history)))
            assert is_illegal(history) != legal, render(history)
            verdicts.add(legal)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("history", "may_wait"),
    [
        ((made(Call("get"), 1),), True),
        ((made(Call("get"), 1), put("a", 1, 2, 3)), False),
        ((made(Call("get", 2), 1), put("a", 1, 2, 3)), True),
        ((made(Call("get"), 1), made(Call("close"), 2, 3, None)), False),
        ((put("a", 1, 1, 2, "aaaaa"), put("b", 2, 3, None, "b")), False),
        ((put("a", 1, 1, 2, "aaaaa"), put("b", 2, 3, None, "bb")), True),
        # A small put may queue behind a large one.
        ((put("a", 1, 1, 2, "aaaaa"), put("b", 2, 3, None, "bb"), put("c", 3, 4, None, "c")), True),
    ],
)
def test_who_may_still_be_waiting(history, may_wait):
    assert is_illegal(with_waiters_last(history), StagingModel(memory_limit=6)) != may_wait


@pytest.mark.parametrize(
    "history",
    [
        (*FULL, put("a", 3, 5, 6)),
        (made(Call("get", timeout="short"), 1, 2, Raised("Empty")),),
    ],
)
def test_bounds_and_the_classes_of_errors_matter_only_to_a_strict_model(history):
    assert is_illegal(history := with_waiters_last(history))
    assert not is_illegal(history, StagingModel(capacity=2, strict=False))


def test_a_doubled_entry_is_illegal_and_is_drawn():
    history = (put("producer", 2, 7, 8), get("left", 2, 9, 12), get("right", 2, 10, 11))
    assert is_illegal(history, StagingModel(strict=False))
    assert render(history).splitlines() == [
        "left           producer               right",
        "------------   --------------------   ------------------",
        "               put(2, 'v2') -> done",
        "get()",
        "|                                     get() -> (2, 'v2')",
        "-> (2, 'v2')",
    ]


def test_the_recorder_keeps_errors_and_unfinished_calls():
    recorder = Recorder()
    recorder.end(recorder.begin("int", "x"), Raised("ValueError"))
    recorder.begin("get")
    first, second = recorder.history()
    assert first.precedes(second)
    assert render((first, second)).splitlines()[2:] == [
        "int('x') raised ValueError",
        "get()",
        "(has not returned)",
    ]
