"""A schedule as data, and as the token that a failure prints."""

import base64
import json
import zlib
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

_VERSION = "s1"


class Switch(NamedTuple):
    """A departure from the plain order, in which a thread runs until it waits and the next in number follows."""

    thread: int
    place: int  # its key
    visit: int
    to: int
    line: int  # only to say where a replay diverged


@dataclass(frozen=True)
class Conditions:
    """What decides a run besides its switches."""

    seed: int = 0  # of `random` and `numpy.random`; 0 leaves them as they are
    hurry_after: int = 3_000  # steps without progress or rest, before the clock speeds up
    livelock_after: int = 1_000_000  # steps without progress
    counting_is_progress: bool = True  # until a run has shown how long the test takes
    real_time: bool = False  # give what is outside a real chance before time jumps
    real_sleeps: bool = False  # and let a few seconds of sleep pass for real, as a file's time stamp needs


@dataclass(frozen=True)
class Schedule:
    switches: tuple[Switch, ...] = ()
    conditions: Conditions = field(default_factory=Conditions)
    case: str = ""  # which program, for a caller that draws several

    @property
    def token(self) -> str:
        data = json.dumps([astuple(self.conditions), self.switches, self.case], separators=(",", ":"))
        return _VERSION + base64.urlsafe_b64encode(zlib.compress(data.encode(), 9)).decode().rstrip("=")

    @classmethod
    def from_token(cls, token: str) -> "Schedule":
        text = "".join(token.split())  # a terminal may have wrapped it
        try:
            if not text.startswith(_VERSION):
                raise ValueError(text)
            data = zlib.decompress(base64.urlsafe_b64decode(text.removeprefix(_VERSION) + "=="))
            conditions, switches, case = json.loads(data)
            return cls(tuple(Switch(*switch) for switch in switches), Conditions(*conditions), case)
        except (ValueError, TypeError, zlib.error):
            raise ValueError(f"{token!r} is not the token of a schedule: was all of it copied?") from None
