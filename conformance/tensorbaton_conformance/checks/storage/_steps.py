"""Steps that the storage checks share.

A step keeps a handle for as long as it uses the array, and no array when it closes the handle, so that an
implementation which is unsafe there fails the one check on that subject and not all of them.
"""

import contextlib
import gc
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from .. import SHARED_MEMORY, Deadline, Link, Trial, Verdict, Violation, expect, expect_equal, shown

DTYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)


def random_values(trial: Trial, shape: int | tuple[int, ...] = 1001, dtype: str = "float32") -> NDArray[Any]:
    """Values that use every byte of their dtype."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(trial.rng.random(shape) < 0.5)
    if kind in "iu":
        return np.asarray(
            trial.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, np.dtype(dtype))
        )
    real, imaginary = trial.rng.normal(size=shape), trial.rng.normal(size=shape)
    return np.asarray(real + 1j * imaginary if kind == "c" else real).astype(dtype)


def create(trial: Trial, shape: int | tuple[int, ...], dtype: str = "float32", name: str | None = "") -> Any:
    """A storage that is removed after the check. It has a unique name, or with `None` one of its own choice."""
    storage = trial.impl.SharedStorage.create(shape, dtype, name=trial.unique_name() if name == "" else name)
    if name is None and (path := SHARED_MEMORY / os.path.basename(storage.name)).is_file():
        trial.remove_afterwards(path)
    return storage


def filled(trial: Trial, values: NDArray[Any], name: str | None = "") -> Any:
    storage = create(trial, values.shape, values.dtype.name, name)
    storage.array[...] = values
    return storage


def contents(trial: Trial, name: str, dtype: str = "float32") -> NDArray[Any]:
    storage = trial.impl.SharedStorage.attach(name, dtype)
    values = np.array(storage.array)
    storage.close()
    return values


def attempt(action: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """The action's value, or `None` if it is refused."""
    try:
        return action(*args, **kwargs)
    except Verdict:
        raise
    except Exception:
        return None


def sweep_if_claimed(trial: Trial) -> None:
    if trial.claims("sweep"):
        trial.impl.sweep()


def expect_kept(trial: Trial, name: str, values: NDArray[Any], when: str) -> None:
    gc.collect()
    try:
        found = contents(trial, name, values.dtype.name)
    except Exception as error:
        raise Violation(f"the name to last {when}", f"it was lost: attach raised {shown(error)}") from None
    expect_equal(found, values.ravel(), f"the values under the name {when}")


def files_of(name: str) -> list[str]:
    return [entry for entry in os.listdir(SHARED_MEMORY) if entry.endswith(name.lstrip("/"))]


def expect_gone(trial: Trial, name: str, when: str, patience_share: float = 0.025) -> None:
    """Looks for the file first, because an attach may be what removes it."""
    gc.collect()
    expected, grace = f"nothing left {when}", Deadline(trial.patience * patience_share)
    while (left := files_of(name)) and not grace.expired():
        time.sleep(0.005)
    expect(not left, expected, f"{', '.join(left)} was still in {SHARED_MEMORY}")
    expect(attempt(contents, trial, name, "uint8") is None, expected, "the name could still be attached")


class Holder:
    """Another process that holds storages on request. Start it before any exists, or it inherits a copy."""

    def __init__(self, trial: Trial, fresh: bool = False) -> None:
        self._trial = trial
        self.process = trial.process(_serve, fresh=fresh)

    def do(self, step: Callable[..., Any], *args: object) -> Any:
        """Run `step(trial, held, *args)` there, where `held` is a list that lasts between steps."""
        self.process.send((step, args))
        return self.process.receive(f"the other process to {step.__name__.replace('_', ' ')}")

    def end(self, killed: bool = False) -> None:
        """Have it exit, or kill it, then let the helpers it started (a resource tracker) finish their work."""
        helpers = psutil.Process(self.process.pid).children(recursive=True)
        if killed:
            self.process.kill()
        else:
            self.process.send(None)
            self.process.result("the other process to exit cleanly")
        enough = Deadline(self._trial.patience / 2)  # no verdict: a helper may be meant to stay
        for helper in helpers:
            with contextlib.suppress(psutil.NoSuchProcess):
                while helper.status() != psutil.STATUS_ZOMBIE and not enough.expired():
                    time.sleep(0.005)

    def kill_with_helpers(self) -> None:
        """As killing a job or its process group does."""
        for helper in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                helper.kill()
        self.process.kill()


_held: list[Any] = []  # global, so that what is in it is still held when the interpreter exits


def _serve(trial: Trial, link: Link) -> None:
    while request := link.receive():
        step, args = request
        link.send(step(trial, _held, *args))


def create_and_hold(trial: Trial, held: list[Any], values: NDArray[Any], name: str | None = "") -> str:
    held.append(filled(trial, values, name))
    return str(held[-1].name)


def attach_and_hold(trial: Trial, held: list[Any], name: str) -> None:
    held.append(trial.impl.SharedStorage.attach(name, "float32"))


def close_all(trial: Trial, held: list[Any]) -> None:
    while held:
        held.pop().close()
    gc.collect()
