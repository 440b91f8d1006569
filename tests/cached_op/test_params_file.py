import os
import random
import struct
import tracemalloc

import numpy as np
import pytest

import tensorbaton as tb

V1, V2, V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
MATRIX = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]], np.float32)


def shape(*lengths):
    return struct.pack(f"<i{len(lengths)}q", len(lengths), *lengths)


def placed(dtype=0):
    return struct.pack("<3i", 2, 1, dtype)  # saved from the second GPU


def dense(version, lengths, data, dtype=0):
    return struct.pack("<Ii", version, 0) + shape(*lengths) + placed(dtype) + data


def sparse(values, *indices, lengths=(3, 3), claimed=None):
    values, indices = np.array(values, np.float32), [np.array(index, np.int64) for index in indices]
    header = (
        struct.pack("<Ii", V2, len(indices)) + shape(*claimed or values.shape) + shape(*lengths) + placed()
    )
    header += b"".join(struct.pack("<i", 6) + shape(*index.shape) for index in indices)
    return header + b"".join(array.tobytes() for array in (values, *indices))


def packed(*records, names=(b"w",)):
    listed = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    return (
        struct.pack("<3Q", 0x112, 0, len(records))
        + b"".join(records)
        + struct.pack("<Q", len(names))
        + listed
    )


LAYOUTS = {
    "v0": struct.pack("<3I", 2, 3, 3) + placed() + MATRIX.tobytes(),
    "v1": struct.pack("<I", V1) + shape(3, 3) + placed() + MATRIX.tobytes(),
    "v2": dense(V2, (3, 3), MATRIX.tobytes()),
    "v3": dense(V3, (3, 3), MATRIX.tobytes()),
    "bfloat16": dense(V2, (3, 3), MATRIX.view("<u2")[:, 1::2].tobytes(), dtype=12),
    "row_sparse": sparse(MATRIX[[0, 2]], [0, 2]),
    "csr": sparse([1, 2, 3], [0, 1, 1, 3], [1, 0, 2]),
    "row_sparse with a stale count": sparse(MATRIX[[0, 2]], [0, 2], claimed=(0, 3)),
    "csr with a stale count": sparse([1, 2, 3], [0, 1, 1, 3], [1, 0, 2], claimed=(0,)),
}
EVERY_LAYOUT = packed(*LAYOUTS.values(), names=[name.encode() for name in LAYOUTS])


@pytest.fixture
def load(tmp_path):
    def load(contents):
        path = tmp_path / "my model.params"
        path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
        path.write_bytes(contents)
        return tb.load_params(path)

    return load


def test_every_layout_gives_the_same_dense_array(load):
    arrays = load(EVERY_LAYOUT)
    assert list(arrays) == list(LAYOUTS)
    for array in arrays.values():
        np.testing.assert_array_equal(array, MATRIX)
        assert array.dtype == np.float32
        assert array.flags.writeable


@pytest.mark.parametrize("record", [sparse(np.zeros((0, 3)), []), sparse([], [], [])])
def test_sparse_array_without_values_is_zeros(load, record):
    np.testing.assert_array_equal(load(packed(record))["w"], np.zeros((3, 3)))


@pytest.mark.parametrize("null", [bytes(4), struct.pack("<I2i", V2, 0, 0), struct.pack("<I2i", V3, 0, -1)])
def test_null_array_is_left_out(load, null):
    assert list(load(packed(null, LAYOUTS["v2"], names=[b"null", b"w"]))) == ["w"]


def test_arrays_without_names_are_keyed_by_position(load, tmp_path):
    arrays = load(packed(LAYOUTS["v0"], LAYOUTS["v1"], names=[]))
    assert list(arrays) == [0, 1]
    for again in (arrays, list(arrays.values())):
        tb.save_params(tmp_path / "again", again)
        assert list(tb.load_params(tmp_path / "again")) == [0, 1]


def test_saved_bytes_are_mxnets_layout(tmp_path):
    tb.save_params(tmp_path / "p", {"w": MATRIX})
    record = struct.pack("<Ii", V2, 0) + shape(3, 3) + struct.pack("<3i", 1, 0, 0) + MATRIX.tobytes()
    assert (tmp_path / "p").read_bytes() == packed(record)


def test_round_trip_keeps_names_dtypes_shapes_and_values(tmp_path):
    arrays = {f"arg:{code}": MATRIX.astype(code) for code in "efd?bBhHiIqQ"}
    arrays |= {
        "größe": np.float32(2),
        "": np.zeros((0, 3)),
        "strided": MATRIX.T[::-1],
        "big": MATRIX.astype(">f8"),
    }
    tb.save_params(tmp_path / "p", arrays)
    loaded = tb.load_params(tmp_path / "p")
    assert list(loaded) == list(arrays)
    for name, array in arrays.items():
        assert (loaded[name].shape, loaded[name].dtype.name) == (array.shape, array.dtype.name)
        np.testing.assert_array_equal(loaded[name], array)


def test_every_cut_names_the_file_and_an_offset(load):
    for length in range(len(EVERY_LAYOUT)):
        with pytest.raises(tb.FormatError, match=r"my model\.params: .*offset \d+: the file is cut off"):
            load(EVERY_LAYOUT[:length])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"PK\x03\x04" + bytes(60), "offset 0: not an MXNet .params file"),
        (packed(LAYOUTS["v2"], LAYOUTS["v2"])[:-30], "array 1 of 2, at offset 140: the file is cut off"),
        (packed(dense(V2, (2**20, 2**20), b"")), "cut off: 4398046511104 bytes are needed"),
        (packed(dense(V2, (3, -3), b"")), "no array has shape"),
        (packed(dense(V3, (0, 2**62, 4), b"")), "no array has shape"),
        (packed(dense(V2, (1,), bytes(4), dtype=13)), "unknown dtype code 13"),
        (packed(struct.pack("<I", V3 + 1)), "neither a known layout"),
        (packed(struct.pack("<Ii", V2, 3)), "unknown storage type"),
        (struct.pack("<3Q", 0x112, 0, 2**60), "claims"),
        (packed(LAYOUTS["v2"], names=[b"a", b"b"]), "2 names for 1 arrays"),
        (packed(LAYOUTS["v2"], LAYOUTS["v2"], names=[b"a", b"a"]), "earlier array"),
        (packed(LAYOUTS["v2"], names=[b"\xff"]), "UTF-8"),
        (packed(LAYOUTS["v2"])[:-9] + struct.pack("<Q", 2**40), "name of array 0.*cut off"),
        (packed(LAYOUTS["v2"]) + b"more", "4 bytes follow"),
        (packed(sparse(np.ones((1, 3)), [0], lengths=(2**40, 3))), "limit"),
        (packed(sparse(np.ones((1, 3)), [-1])), "outside"),
        (packed(sparse(np.ones((1, 2)), [0])), "do not fit"),
        (packed(sparse([1], [0, 1, 1, 1], [3])), "outside"),
        (packed(sparse([1], [0, 2**40, 0, 1], [0])), "row pointers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_before_anything_large_is_allocated(load, contents, message):
    tracemalloc.start()
    try:
        with pytest.raises(tb.FormatError, match=message):
            load(contents)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_fuzzed_files_load_or_are_format_errors(load):
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        contents = bytearray(EVERY_LAYOUT)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(0, len(contents), rng.choice([1, 4]))
            word = rng.choice([0, 1, 2, 3, 7, 12, V1, V2, V3, 2**31, 2**32 - 1, rng.getrandbits(32)])
            contents[at : at + 4] = struct.pack("<I", word)[: rng.choice([4, 4, 4, 4, 1, 0])]
        try:
            load(bytes(contents))
        except tb.FormatError:
            refused += 1
    assert 500 < refused < 1400


@pytest.mark.parametrize(
    "arrays", [{"a": MATRIX, "b": np.array(["x"])}, {"a": 1j}, {3: MATRIX}, MATRIX, None]
)
def test_what_cannot_be_stored_writes_nothing(tmp_path, arrays):
    with pytest.raises(TypeError):
        tb.save_params(tmp_path / "p", arrays)
    assert not list(tmp_path.iterdir())


def test_failed_save_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "p").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        tb.save_params(tmp_path / "p", {"w": MATRIX})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    tb.save_params(tmp_path / "link", {"w": MATRIX})
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert list(tb.load_params(tmp_path / "real")) == ["w"]


def test_saving_replaces_only_regular_files(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        tb.save_params(tmp_path / "pipe", {})
    with pytest.raises(FileNotFoundError, match="no folder"):
        tb.save_params(tmp_path / "absent" / "p", {})
