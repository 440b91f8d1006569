"""Takes each synchronisation out of a copy of the library, and expects a test on the stand-in to fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tensorbaton as tb

TESTS = Path(__file__).parents[2] / "cuda"
DEVICE, ARRAYS, STAGING = "_cuda/device.py", "_cuda/arrays.py", "_staging/gpu.py"
BACKEND, FUSION = "_cached_op/gpu/backend.py", "_cached_op/gpu/fusion.py"

# The file, the safeguard, what takes its place, and words from the name of the test that notices.
REMOVALS = [
    (DEVICE, "stream.wait_event(self.record())", "pass", "ordered_with_the_callers_stream"),
    (DEVICE, "stream.synchronize()", "pass", "ordered_with_the_callers_stream"),
    (DEVICE, "stream = self._idle_streams.pop()", "stream = self._idle_streams[0]", "a_workspace_each"),
    (DEVICE, "self.keep_until(self.record(), staged)", "pass", "while_their_uploads_are_queued"),
    (DEVICE, "if not kept[0].done:", "if False:", "while_their_uploads_are_queued"),
    (DEVICE, ", self._upload_stream:", ":", "waits_for_nothing"),
    (DEVICE, "non_blocking=True", "non_blocking=False", "waits_for_nothing"),
    (DEVICE, "stream.wait_event(ready)", "pass", "waits_for_nothing"),
    (DEVICE, "self.keep_until(self.record(stream), array)", "array", "consumer_still_reads"),
    (DEVICE, "runtime.deviceSynchronize()", "pass", "before_it_closes"),
    (DEVICE, "cuda.Device(index).synchronize()", "pass", "finishes_with_its_device_work"),
    (DEVICE, "getDevice(), *_gpus.copy()}", "getDevice()}", "finishes_with_its_device_work"),
    (ARRAYS, "home.record().synchronize()", "pass", "submit_copies_a_device_input"),
    (STAGING, "else _cuda.snapshot(array)", "else gpu.copy(array)", "any_map_takes_dlpack"),
    (STAGING, "gpu.record(), array", "gpu.record(gpu.stream()), array", "passes_between_streams"),
    (STAGING, "other.lend(*other.upload(array))", "other.upload(array)[0]", "device_of_its_own_scope"),
    (BACKEND, "self._gpu.own_stream():", "self._gpu.current():", "another_callers_stream"),
    (BACKEND, "with gpu.current(), stream:", "with gpu.current():", "dropped_output"),
    (FUSION, " and not shared", "", "fusing_changes_no_result"),
]


@pytest.mark.parametrize(("file", "safeguard", "instead", "test"), REMOVALS, ids=[row[1] for row in REMOVALS])
def test_removing_it_fails_a_test(tmp_path, file, safeguard, instead, test):
    copy = shutil.copytree(Path(tb.__file__).parent, tmp_path / "tensorbaton")
    source = (copy / file).read_text()
    assert source.count(safeguard) == 1
    (copy / file).write_text(source.replace(safeguard, instead))
    (holder,) = (path for path in TESTS.glob("test_*.py") if test in path.read_text())
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", holder, "-k", test],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 1, done.stdout
    assert "AssertionError" in done.stdout
