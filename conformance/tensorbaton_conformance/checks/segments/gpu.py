"""Segments on a GPU."""

from ...trial.peer import Peer
from .. import Trial, check
from .._gpu import Rig
from ._exchange import Exchange, unpacked

_TURNS = 4


@check("segments.gpu-rounds-follow-the-streams", "behaviour", ranks=(2,), gpu=True)
def rounds_follow_the_streams(trial: Trial, peer: Peer) -> None:
    """A message is offered only when its writer's stream has finished, and freed only when its reader's has."""
    rig = Rig(trial)
    with Exchange(trial, peer, 4096) as exchange:
        segment, results = exchange.segment, []
        for turn in range(_TURNS):
            slow = turn % 2 == peer.rank
            with rig.new_stream(), peer.expecting(f"round {turn} to finish"):
                segment.store((rig.late if slow else rig.upload)(exchange.message(turn)))
                segment.push()
                if slow:
                    peer.announce(f"stored {turn}")
                    rig.hold_up(4)  # the reduce, for longer than the other rank's next store takes
                results.append(unpacked(segment.reduce()))
                if slow and turn + 1 < _TURNS:
                    peer.wait_for(f"stored {turn + 1}")  # before any call that could let the reduce catch up
        rig.finish()
        for turn, (count, offset, data) in enumerate(results):
            exchange.verify((count, offset, rig.download(data)), turn)
