"""Segments on a GPU."""

from ...trial.peer import Peer
from .. import Trial, check
from .._gpu import Rig
from ._exchange import Exchange, unpacked

# What is held back behind a long kernel in each round, and on which rank. The first use of anything may
# synchronise by chance, and a held reduce needs a quick store after it.
_ROUNDS = [None, ("store", 0), ("reduce", 0), None, ("store", 1), ("reduce", 1), None]


@check("segments.gpu-rounds-follow-the-streams", "behaviour", ranks=(2,), gpu=True)
def rounds_follow_the_streams(trial: Trial, peer: Peer) -> None:
    """A message is offered only when its writer's stream has finished, and freed only when its reader's has."""
    rig = Rig(trial)
    with Exchange(trial, peer, 4096) as exchange:
        segment, results = exchange.segment, []
        for turn, held in enumerate(_ROUNDS):
            with rig.new_stream(), peer.expecting(f"round {turn} to finish"):
                if held:
                    rig.finish()
                    peer.meet()
                segment.store(
                    (rig.late if held == ("store", peer.rank) else rig.upload)(exchange.message(turn))
                )
                segment.push()
                peer.announce(f"rank {peer.rank} stored {turn}")
                if held == ("reduce", peer.rank):
                    rig.hold_up()
                results.append(unpacked(segment.reduce()))
                if held == ("reduce", peer.rank):  # before any call that could let the reduce catch up
                    peer.wait_for(f"rank {1 - peer.rank} stored {turn + 1}")
        rig.finish()
        for turn, (count, offset, data) in enumerate(results):
            exchange.verify((count, offset, rig.download(data)), turn)
