"""How a rank's function, its result and its failure cross to another process."""

import contextlib
import io
import pickle
import traceback
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import cloudpickle

from .._errors import PeerLost


class RankTraceback(Exception):
    """The cause of an exception that came from another process."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Takes lambdas and local classes, and all that multiprocessing does. PyTorch's tensors go by value.

    Its own way of sending them needs the sender to stay alive, and would have all ranks train one model.
    """

    keeps_shared_tensors = False

    def reducer_override(self, value: Any) -> Any:
        reduce = ForkingPickler._extra_reducers.get(type(value))  # type: ignore[attr-defined]
        if reduce and reduce.__module__.startswith("torch."):
            memory = getattr(value, "_untyped_storage", value)  # a typed storage warns of any use
            shared = hasattr(memory, "is_shared") and memory.is_shared() and memory.device.type == "cpu"
            reduce = reduce if shared and self.keeps_shared_tensors else None
        return reduce(value) if reduce else super().reducer_override(value)


def pickled(value: object, *, keeps_shared_tensors: bool = False) -> bytes:
    pickler = _Pickler(buffer := io.BytesIO())
    pickler.keeps_shared_tensors = keeps_shared_tensors
    pickler.dump(value)
    return buffer.getvalue()


class Failure(NamedTuple):
    pickled: bytes
    summary: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException, rank: int) -> "Failure":
        data = b""
        if not isinstance(error, SystemExit):  # raised again, it would end the caller without a word
            with contextlib.suppress(Exception):
                data = cloudpickle.dumps(error)
        text = "".join(traceback.format_exception(error)).rstrip()
        return cls(data, f"rank {rank} raised {error!r}", f"raised on rank {rank}\n{text}")

    def exception(self) -> BaseException:
        error: BaseException = RuntimeError(self.summary)
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        error.__cause__ = RankTraceback(self.traceback)
        return error


def root_cause(errors: list[BaseException]) -> BaseException:
    """The first error that is not a mere consequence of another rank's leaving."""
    return min(errors, key=lambda error: (isinstance(error, PeerLost), error.__cause__ is not None))
