"""What the reference accepts, converts and refuses."""

import copy
import os
import pickle
from fractions import Fraction

import numpy as np
import pytest

import tensorbaton as tb


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"dtypes": "float32"}, "dtypes must be a list"),
        ({"dtypes": []}, "at least one"),
        ({"dtypes": [object]}, "fixed size"),
        ({"dtypes": [str]}, "fixed size"),
        ({"dtypes": [None]}, "fixed size"),
        ({"shapes": [[], []]}, "2 shapes for 1 dtypes"),
        ({"shapes": [3]}, "each shape must be a list"),
        ({"shapes": [[-1]]}, "0 or more"),
        ({"names": "a"}, "names must be a list"),
        ({"names": [0]}, "must be strings"),
        ({"dtypes": ["int8"] * 2, "names": ["a", "a"]}, "must differ"),
        ({"capacity": -1}, "capacity must be 0 or more"),
        ({"memory_limit": 1.5}, "memory_limit must be an integer"),
    ],
)
def test_bad_declarations(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tb.StagingMap(**{"dtypes": ["int8"]} | arguments)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.put(2**63, [1, 2]), "64-bit"),
        (lambda m: m.put(1.0, [1, 2]), "key must be an integer"),
        (lambda m: m.put(True, [1, 2]), "key must be an integer"),
        (lambda m: m.put(np.array([1]), [1, 2]), "key must be an integer"),
        (lambda m: m.put(1, np.zeros(2, "int8")), "one array per component"),
        (lambda m: m.put(1, {"a": 1}), "one array per component"),
        (lambda m: m.put(1, [1]), "1 values for 2"),
        (lambda m: m.put(1, [1, 2], [0, 0]), "once each"),
        (lambda m: m.put(1, [], []), "once each"),
        (lambda m: m.put(1, [1], [-1]), "not in 0..1"),
        (lambda m: m.put(1, [1, np.int64(2)]), "dtype int8, not int64"),
        (lambda m: m.put(1, [1, 2], timeout=-1), "timeout"),
        (lambda m: m.get(0, [0, 2]), "not in 0..1"),
        (lambda m: m.get(0, ["a"]), "no component is named"),
        (lambda m: m.get(0, 0), "indices must be a list"),
        (lambda m: m.get(0, timeout="1"), "timeout"),
        (lambda m: m.peek(None), "key must be an integer"),
        (lambda m: m.close("why"), "must be an exception"),
    ],
)
def test_bad_calls_change_nothing(call, words):
    staging = tb.StagingMap(["int8", "int8"])
    staging.put(0, [3, 4])
    with pytest.raises((TypeError, ValueError), match=words):
        call(staging)
    assert (staging.size(), staging.incomplete_size(), staging.nbytes()) == (1, 0, 2)
    staging.put(np.int64(1), (5, 6))
    assert [staging.get(), staging.get()] == [(0, [3, 4]), (1, [5, 6])]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", -(2**63)),
        ("uint64", [2**64 - 1, 1]),
        ("int8", [[-128, True], [127, np.int64(3)]]),
        ("int8", []),
        ("int8", range(3)),
        ("bool", [True, 0]),
        ("float32", [0.1, 3, float("inf"), float("nan"), Fraction(1, 4)]),
        ("float32", [np.ones(2), np.zeros(2)]),
        ("complex64", [1j, 2]),
    ],
)
def test_numbers_and_lists_are_converted(dtype, value):
    staging = tb.StagingMap([dtype])
    staging.put(0, [value])
    (array,) = staging.get()[1]
    assert array.dtype == dtype
    np.testing.assert_array_equal(array, np.array(value, dtype))


@pytest.mark.parametrize(
    ("dtype", "value", "words"),
    [
        ("int32", 2.0, "a float"),
        ("int64", 2**63, "overflows"),
        ("uint8", [1, np.int8(-1)], "overflows"),
        ("bool", 2, "overflows"),
        ("float16", [1e6], "overflows"),
        ("float64", 10**400, "overflows"),
        ("complex64", 1e300j, "overflows"),
        ("float32", 1j, "a complex"),
        ("float32", "1.5", "a str"),
        ("float32", None, "a NoneType"),
        ("int32", [[1], [2, 3]], "unequal length"),
    ],
)
def test_lossy_conversions_are_refused(dtype, value, words):
    with pytest.raises(ValueError, match=words):
        tb.StagingMap([dtype]).put(0, [value])


def test_names_and_positions_mix():
    staging = tb.StagingMap(["int8"] * 3, names=["a", "b", "c"])
    staging.put(0, [3, 1], ["c", 0])
    with pytest.raises(ValueError, match="differ from the names"):
        staging.put(0, {"b": 2}, ["a"])
    staging.put(0, {"b": 2}, ["b"])
    assert list(staging.get(0, [2, "a", "b"])[1].items()) == [("c", 3), ("a", 1), ("b", 2)]


def test_without_copies_a_get_returns_the_very_array_but_a_peek_does_not():
    staging, array = tb.StagingMap(["float64"], copy=False), np.ones(3)
    staging.put(0, [array])
    assert not np.shares_memory(staging.peek(0)[0], array)
    assert staging.get()[1][0] is array


def test_name_and_device_come_from_the_scopes_and_show_in_errors():
    with tb.name_scope("loader"), tb.device_scope("cuda:99"):
        staging = tb.StagingMap(["int8"], name="batches")
    assert (staging.name, staging.device) == ("loader/batches", tb.Device("cuda", 99))
    with pytest.raises(TimeoutError, match="'loader/batches' on cuda:99"):
        staging.get(timeout=0)
    with pytest.raises(RuntimeError, match="cuda:99"):
        staging.put(0, [1])


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_it_cannot_be_sent(duplicate):
    with pytest.raises(TypeError, match="shared=True"):
        duplicate(tb.StagingMap(["int8"]))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_every_call_from_a_forked_child_raises():
    staging = tb.StagingMap(["int8"])
    staging.put(0, [1])
    calls = [lambda: staging.put(1, [2]), lambda: staging.peek(0), staging.get, staging.size, staging.close]
    if not (child := os.fork()):
        refused = 0
        try:
            for call in calls:
                with pytest.raises(RuntimeError, match="belongs to the process that made it"):
                    call()
                refused += 1
        finally:
            os._exit(refused)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == len(calls)
    assert staging.get() == (0, [1])
