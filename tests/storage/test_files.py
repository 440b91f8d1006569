"""What the reference's memory and disk files promise beyond the contract."""

import io
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tensorbaton as tb


@pytest.fixture
def text_file(tmp_path):
    def with_content(content):
        (tmp_path / "numbers").write_bytes(content)
        return tb.DiskFile(tmp_path / "numbers")

    return with_content


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.one_of(arrays.integer_dtypes(), arrays.floating_dtypes(), arrays.complex_number_dtypes()).flatmap(
        lambda dtype: arrays.arrays(dtype, st.integers(0, 6))
    ),
    st.booleans(),
)
def test_any_values_in_either_byte_order_read_back_exactly(values, binary):
    with tb.MemoryFile(binary) as file:
        file.write(values)
        end = file.tell()
        file.seek(0)
        back = file.read(values.dtype, values.size)
        assert file.tell() == end
    assert back.dtype == values.dtype
    np.testing.assert_array_equal(back, values)


@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble])
def test_extended_precision_survives_text(dtype):
    values = np.array([1, -2e30, 7], dtype) / 3
    with tb.MemoryFile() as file:
        file.write(values)
        file.seek(0)
        assert (file.read(dtype, 3) == values).all()


def test_text_is_laid_out_as_torch7_does(tmp_path):
    with tb.DiskFile(tmp_path / "out", "w") as file:
        file.write(np.float32([1.1, 2]))
        file.write(0.1)
        for address in (0x7F12345678, 0, -1):
            file.write_pointer(address)
    lines = ["1.10000002 2", "0.10000000000000001", "0x7f12345678", "(nil)", "0xffffffffffffffff", ""]
    assert (tmp_path / "out").read_text() == "\n".join(lines)
    assert os.stat(tmp_path / "out").st_mode & 0o777 == 0o600


def test_long_text_is_read_across_blocks():
    values = np.random.default_rng(0).random(70_000)
    with tb.MemoryFile() as file:
        file.write(values)
        file.seek(0)
        parts = [file.read("float64", count) for count in (1, 999, 69_000)]
    assert (np.concatenate(parts) == values).all()


@pytest.mark.parametrize(
    "content",
    [
        b"1 2 3",
        b"\xef\xbb\xbf1 2 3\n",
        b"1\r\n2\r\n3\r\n",
        b"\n  1\t+2 \n\n03 \n",
        b"1 2" + b" " * 20_000 + b"3",
    ],
    ids=["no newline", "byte order mark", "CRLF", "loose", "wide gap"],
)
def test_text_as_people_save_it(text_file, content):
    with text_file(content) as file:
        assert file.read("int32", 3).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "dtype", "message"),
    [
        (b"1 2,5", "float32", "b'2,5' at position 2, which is not float32"),
        (b"1 2.5", "int32", "b'2.5' at position 2"),
        (b"1 256", "uint8", "not uint8"),
        (b"1 2", "bool", "not bool"),
        (b"1 1e39", "float32", "not float32"),
        (b"1 1e999", "float64", "not float64"),
        (b"1 \xff\xfe", "float64", "at position 2"),
        (b"1   \n", "int8", "ends after 1 of the 2"),
        (b"\0" * 10_000, "int8", "is it a binary file"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_text_is_named_and_consumes_nothing(text_file, content, dtype, message):
    with text_file(content) as file:
        with pytest.raises(tb.FormatError, match=message):
            file.read(dtype, 2)
        assert file.tell() == 0


@pytest.mark.parametrize("binary", [False, True])
def test_an_absurd_count_is_refused_before_memory_is_taken(binary):
    with tb.MemoryFile(binary) as file, pytest.raises(tb.FormatError, match="too few"):
        file.read("float64", 10**15)


def test_misuse_is_refused(tmp_path):
    with pytest.raises(ValueError, match="mode"):
        tb.DiskFile(tmp_path / "file", "a")
    with tb.DiskFile(tmp_path / "file", "w") as file:
        with pytest.raises(io.UnsupportedOperation, match="not open for reading"):
            file.read("int8", 0)
        with pytest.raises(TypeError, match="numbers"):
            file.write(["one"])
        with pytest.raises(ValueError, match="64-bit"):
            file.write_pointer(2**63)
        with pytest.raises(ValueError, match="outside"):
            file.seek(1)
    with pytest.raises(tb.Closed):
        file.tell()
    assert (tmp_path / "file").read_bytes() == b""


@pytest.mark.parametrize("binary", [False, True])
def test_an_array_that_offers_only_dlpack_is_written(binary):
    class Foreign:
        values = np.arange(3.0)
        __dlpack_device__ = values.__dlpack_device__

        def __dlpack__(self, **options):
            return self.values.__dlpack__(**options)

    with tb.MemoryFile(binary) as file:
        file.write(Foreign())
        file.seek(0)
        assert file.read("float64", 3).tolist() == [0, 1, 2]


def test_masked_values_are_not_written_as_data():
    with tb.MemoryFile() as file:
        with pytest.raises(ValueError, match="mask"):
            file.write(np.ma.masked_equal([1, -999], -999))
        assert file.tell() == 0
