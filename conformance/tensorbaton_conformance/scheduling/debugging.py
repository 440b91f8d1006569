"""A replay that opens the debugger at each forced switch."""

import pdb
import sys
from types import FrameType

from .places import Place
from .strategies import Replay
from .threads import Managed
from .tracing import frames_from


def look_at(frame: FrameType) -> None:
    debugger = pdb.Pdb(nosigint=True)
    debugger.reset()
    debugger.interaction(frame, None)


class Stopping(Replay):
    def choose(self, me: Managed, place: Place, visit: int, ready: list[Managed], plain: Managed) -> Managed:
        chosen = super().choose(me, place, visit, ready, plain)
        if chosen is not plain and plain is me and me.wait is None:
            print(
                f"\n{me.name} is stopped here, and {chosen.name} runs next. `continue` goes on.", flush=True
            )
            frames = filter(me.scheduler.watched.covers, frames_from(sys._getframe()))
            if me.look_elsewhere is not None:
                me.look_elsewhere()
            elif frame := next(frames, None):
                look_at(frame)
        return chosen
