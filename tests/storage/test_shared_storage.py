"""What the reference's storage promises beyond the contract, within one process."""

import copy
import errno
import os
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbaton as tb


@pytest.mark.parametrize("name", ["", ".", "..", "/a", "a/b", "a\0", "é" * 128, ".tensorbaton-ticket.1"])
def test_a_name_that_is_no_plain_file_name_is_a_value_error(name):
    with pytest.raises(ValueError, match="a storage's name"):
        tb.SharedStorage.create(1, name=name)
    with pytest.raises(ValueError, match="a storage's name"):
        tb.SharedStorage.attach(name, "uint8")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((1.5,), TypeError, "shape"),
        (((2, -1),), ValueError, "negative"),
        (((2**40, 2**40),), ValueError, "address space"),
        ((1, [("a", "f4"), ("b", "O")]), TypeError, "Python objects"),
        ((1, "U"), TypeError, "one element"),
        ((1, None), TypeError, "one element"),
        ((1, "f4", b"name"), TypeError, "string"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        tb.SharedStorage.create(*arguments)


@pytest.mark.parametrize("shape", [0, (3, 0), ()])
def test_empty_and_scalar_storages_are_like_any_other(shape):
    with tb.SharedStorage.create(shape) as storage, tb.SharedStorage.attach(storage.name, "float32") as other:
        assert storage.array.shape == np.empty(shape).shape
        assert other.array.size == storage.array.size
        tb.sweep()
        assert os.path.exists(storage.path)
    assert not os.path.exists(storage.path)


@pytest.mark.parametrize("dtype", [">f4", "M8[s]", "S3", [("a", "i2"), ("b", "f8")], "clongdouble"], ids=str)
def test_any_dtype_without_objects_is_shared(dtype):
    values = np.arange(6).astype(dtype)
    with tb.SharedStorage.from_array(values) as storage:
        assert storage.view(2, 1, 2).tolist() == values[1:4:2].tolist()


def test_more_than_the_filesystem_holds_is_refused_with_both_sizes():
    with pytest.raises(OSError, match=rf"{2**60} bytes wanted, \d+ bytes free") as caught:
        tb.SharedStorage.create(2**60, "uint8")
    assert caught.value.errno == errno.ENOSPC


def test_a_shared_mapping_grows_its_file(tmp_path):
    (tmp_path / "old").write_bytes(b"data")
    tb.SharedStorage.map_file(tmp_path / "old", "uint8", 6).close()
    assert (tmp_path / "old").read_bytes() == b"data\0\0"


def test_a_file_that_cannot_grow_is_left_as_it_was(tmp_path):
    (tmp_path / "old").write_bytes(b"data")
    for name in ("old", "new"):
        with pytest.raises(OSError, match="bytes wanted"):
            tb.SharedStorage.map_file(tmp_path / name, "uint8", 2**60)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"data"}


def test_a_pipe_is_refused_rather_than_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        tb.SharedStorage.map_file(tmp_path / "pipe", "uint8", shared=False)


def test_another_programs_segment_is_attached_but_never_removed_or_followed():
    name = f"foreign-{os.getpid()}"
    path = f"/dev/shm/{name}"
    with open(path, "xb") as file:
        file.write(b"\1\2\3")
    os.symlink(path, f"{path}-link")
    try:
        with tb.SharedStorage.attach(name, "uint16") as storage:
            assert storage.array.tobytes() == b"\1\2"
        with pytest.raises(OSError, match="symbolic links"):
            tb.SharedStorage.attach(f"{name}-link", "uint8")
        with pytest.raises(FileExistsError):
            tb.SharedStorage.create(1, name=name)
        assert os.path.getsize(path) == 3
    finally:
        os.unlink(f"{path}-link")
        os.unlink(path)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-6, 6)), max_size=3), st.integers(-2, 26))
def test_a_view_is_granted_exactly_when_every_element_is_inside(axes, offset):
    shape, strides = tuple(length for length, _ in axes), tuple(step for _, step in axes)
    positions = [offset + int(np.dot(index, strides)) for index in np.ndindex(shape)]
    with tb.SharedStorage.from_array(np.arange(24).reshape(4, 6)) as storage:
        if all(0 <= position < 24 for position in positions):
            assert storage.view(shape, offset, strides).ravel().tolist() == positions
        else:
            with pytest.raises(ValueError, match="outside a storage of 24"):
                storage.view(shape, offset, strides)


def test_the_array_is_changed_in_place_and_never_replaced():
    with tb.SharedStorage.create(2) as storage:
        storage.array += 1
        with pytest.raises(AttributeError, match="cannot be replaced"):
            storage.array = np.zeros(2)
        assert storage.array.tolist() == [1, 1]


def test_numpy_and_dlpack_see_the_same_memory():
    with tb.SharedStorage.create((2, 3)) as storage:
        assert np.shares_memory(np.asarray(storage), storage.array)
        assert np.shares_memory(np.from_dlpack(storage), storage.array)


def test_a_closed_handle_says_so():
    with tb.SharedStorage.create(2) as storage:
        pass
    for use in (lambda: storage.array, lambda: storage.view(1), lambda: ForkingPickler.dumps(storage)):
        with pytest.raises(tb.Closed, match=storage.name):
            use()


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_copying_says_what_to_send_instead(duplicate):
    with tb.SharedStorage.create(2) as storage, pytest.raises(TypeError, match=r"`\.name` and call attach"):
        duplicate(storage)


def test_a_shared_mapping_travels_and_a_private_one_does_not(tmp_path):
    with tb.SharedStorage.map_file(tmp_path / "file", "int16", 3) as shared:
        with pickle.loads(ForkingPickler.dumps(shared)) as received:
            received.array[1] = 7
        assert shared.array.tolist() == [0, 7, 0]
    private = tb.SharedStorage.map_file(tmp_path / "file", "int16", shared=False)
    with private, pytest.raises(TypeError, match="copy-on-write"):
        ForkingPickler.dumps(private)


def test_a_stale_message_does_not_reach_a_new_storage_of_the_same_name():
    with tb.SharedStorage.create(2) as storage:
        message = ForkingPickler.dumps(storage)
        pickle.loads(message).close()
        pickle.loads(message).close()
    with (
        tb.SharedStorage.create(2, name=storage.name),
        pytest.raises(FileNotFoundError, match="another file"),
    ):
        pickle.loads(message)


def test_scopes_are_ignored():
    with tb.name_scope("outer"), tb.device_scope("cuda:9"), tb.SharedStorage.create(1) as storage:
        assert storage.device == tb.Device("cpu")
        assert "outer" not in storage.name
