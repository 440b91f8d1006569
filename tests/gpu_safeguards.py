"""The GPU code's synchronisations, and a way to run tests on a copy of the library that lacks one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tensorbaton as tb

DEVICE, ARRAYS, STAGING = "_cuda/device.py", "_cuda/arrays.py", "_staging/gpu.py"
BACKEND, FUSION = "_cached_op/gpu/backend.py", "_cached_op/gpu/fusion.py"
SHARING, STORAGE, HANDLE = "_cuda/sharing.py", "_storage/gpu.py", "_storage/handle.py"
SENDING = "_storage/sending.py"
LAUNCHES = "_cuda/launches.py"
SEGMENT, SLOTS = "_segments/gpu_segment.py", "_segments/gpu_memory.py"

# The file, the safeguard, what takes its place, and words from the name of the test that notices.
REMOVALS = [
    (LAUNCHES, "launcher.stream.wait_event(gpu.record())", "pass", "ordered_with_the_callers_stream"),
    (LAUNCHES, "launcher.stream.synchronize()", "pass", "ordered_with_the_callers_stream"),
    (LAUNCHES, "launcher = idle.pop()", "launcher = idle[0]", "a_workspace_each"),
    (DEVICE, "self.keep_until(sent[-1], staged)", "pass", "while_their_uploads_are_queued"),
    (DEVICE, "if not kept[0].done:", "if False:", "while_their_uploads_are_queued"),
    (DEVICE, "self.using(self._upload_stream)", "self.current()", "waits_for_nothing"),
    (DEVICE, "non_blocking=True", "non_blocking=False", "waits_for_nothing"),
    (DEVICE, "stream.wait_event(ready)", "pass", "waits_for_nothing"),
    (DEVICE, "self.keep_until(self.record(stream), array)", "array", "consumer_still_reads"),
    (DEVICE, " runtime.deviceSynchronize()", " pass", "before_it_closes"),
    (DEVICE, "cuda.runtime.deviceSynchronize()", "pass", "finishes_with_its_device_work"),
    (DEVICE, "getDevice(), *_gpus.copy()}", "getDevice()}", "finishes_with_its_device_work"),
    (ARRAYS, "home.record().synchronize()", "pass", "submit_copies_a_device_input"),
    (STAGING, "else _cuda.snapshot(array)", "else gpu.copy(array)", "any_map_takes_dlpack"),
    (STAGING, "gpu.record(), array", "gpu.record(gpu.stream()), array", "passes_between_streams"),
    (STAGING, "other.lend(*other.upload(array))", "other.upload(array)[0]", "device_of_its_own_scope"),
    (BACKEND, "own_stream(self._gpu):", "self._gpu.current():", "another_callers_stream"),
    (BACKEND, "with gpu.using(stream):", "with gpu.current():", "dropped_output"),
    (FUSION, " and not shared", "", "fusing_changes_no_result"),
    (STORAGE, "gpu.current_stream().synchronize()", "pass", "appears_after_the_zeros"),
    (STORAGE, "self._block.keep_while(lambda: _is_held(probe, path))", "pass", "maker_keeps_the_memory"),
    (STORAGE, "fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)", "pass", "maker_keeps_the_memory"),
    (SENDING, "mapping.finish_writes()", "pass", "sending_and_closing"),
    (HANDLE, "self._on_gpu.finish_writes()", "pass", "sending_and_closing"),
    (SEGMENT, "self._gpu.current_stream().synchronize()", "pass", "a_store_has_finished"),
    (SEGMENT, "finish_all_streams(self._gpu)", "pass", "storing_block_has_finished"),
    (SEGMENT, " stream.synchronize()", " pass", "a_reduce_has_finished"),
    (SEGMENT, "raise _SenderEnded", "pass", "killed_during_a_reduce"),
    (SEGMENT, "self._readers.wait(deadline, to_leave=False)", "pass", "ends_well_waits"),
    (SEGMENT, "atexit.register(self.wait_at_exit)", "pass", "ends_well_waits"),
    (SEGMENT, "bool(self._busy(to_leave=True))", "False", "for_another_process"),
    (SLOTS, "out=staged)", "out=staged, blocking=False)", "crosses_hosts"),
    (SLOTS, "self._relay_stream.synchronize()", "pass", "crosses_hosts"),
]

# The same for the checks that only a GPU can run, which no planted bug reaches.
CAUGHT_BY_CHECKS = [
    (STORAGE, "gpu.current_stream().synchronize()", "pass", "storage.gpu-copy-is-complete-when-named"),
    (SENDING, "mapping.finish_writes()", "pass", "storage.gpu-memory-reaches-a-spawned-child"),
    (SHARING, "has_ended(self.owner)", "False", "storage.gpu-ended-owner-is-refused"),
    (DEVICE, "stream.wait_event(ready)", "pass", "staging.gpu-get-follows-the-upload"),
    (
        STAGING,
        "gpu.record(), array",
        "gpu.record(gpu.stream()), array",
        "staging.gpu-put-follows-the-callers-work",
    ),
    (DEVICE, "cuda.runtime.deviceSynchronize()", "pass", "engine.gpu-work-is-waited-for"),
    (
        LAUNCHES,
        "launcher.stream.wait_event(gpu.record())",
        "pass",
        "cached_op.gpu-call-follows-the-callers-work",
    ),
    (SEGMENT, "self._gpu.current_stream().synchronize()", "pass", "segments.gpu-rounds-follow-the-streams"),
    (SEGMENT, " stream.synchronize()", " pass", "segments.gpu-rounds-follow-the-streams"),
]


def run_without(folder, paths, file, safeguard, instead, *arguments):
    copy = shutil.copytree(Path(tb.__file__).parent, folder / "tensorbaton")
    source = (copy / file).read_text()
    assert source.count(safeguard) == 1
    (copy / file).write_text(source.replace(safeguard, instead))
    done = subprocess.run(
        [sys.executable, "-P", "-m", *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [folder, *paths]))},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 1, done.stdout
    return done.stdout


def assert_check_fails_without(folder, paths, file, safeguard, instead, id):
    output = run_without(
        folder, paths, file, safeguard, instead, "tensorbaton_ci", "check", "--device=cuda", f"--only={id}"
    )
    assert f"Checked {folder}" in output
    assert f"FAILED {id}" in output
    assert "Expected: no error" not in output
