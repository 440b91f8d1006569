"""Segment reduce: ranks push arrays along the edges of a graph and average what they receive.

Each rank keeps its messages in its own buffers and describes them on its own board (`_board`). The whole
protocol is reading other ranks' boards and writing one's own. A transport only decides how a board is seen:
on one host it is mapped, and across hosts a thread keeps a copy of it up to date (`_relay`).
"""

from .group import Group
from .launching import launch
from .plan import SegmentInfo
from .segment import Segment

__all__ = ["Group", "Segment", "SegmentInfo", "launch"]
