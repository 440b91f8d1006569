"""One rank's edges in one segment: its neighbours' boards, waiting on them, and leaving them."""

import threading
from collections.abc import Callable

from .._bell import fence
from .._deadline import Deadline
from .._errors import Closed, PeerLost
from . import tuning
from .board import ASLEEP, BLAME, CLOSING, LEFT, Board
from .peers import Peers, nap, spin, timed_out
from .plan import Plan


class Edges:
    def __init__(
        self,
        label: str,
        serial: int,
        plan: Plan,
        peers: Peers,
        timeout: float | None,
        own: Board,
        attached: dict[int, Board],
        mirrors: dict[int, Board],
        receive_from: list[int],
    ) -> None:
        boards = attached | mirrors
        self.label, self.own, self.receive_from = label, own, receive_from
        self.senders = [boards[rank] for rank in receive_from]
        self.receivers = [boards[rank] for rank in plan.send_to]
        self.one_host = not mirrors
        self.nbytes = own.nbytes + sum(mirrors[rank].nbytes for rank in receive_from if rank in mirrors)
        self.lock = threading.RLock()  # guards the writing of `own`; let go while a wait sleeps
        self._neighbours = list(boards.values())
        self.peers, self.timeout = peers, timeout
        self._closing_topic = f"close {serial}"
        self._left = False
        self._spin_seconds = 0 if mirrors else tuning.SPIN_SECONDS  # the relay needs the interpreter

    def is_open(self) -> bool:
        return not (self._left or self.peers.closed)

    def require_open(self) -> None:
        if self._left or self.peers.closed:
            self.peers.require_open(self.label)
            raise Closed(f"{self.label} is closed")

    def wait(self, missing: Callable[[], list[Board]], to_do: str, timeout: float | None) -> None:
        """Return once `missing()` is empty. The caller holds the lock."""
        deadline = None if timeout is None else Deadline(timeout)  # a short wait need not pay for the group's
        if not spin(missing, self._spin_seconds):
            words = self.own.words
            words[ASLEEP] += 1
            try:
                fence()
                self._sleep(missing, to_do, deadline or Deadline(self.timeout))
            finally:
                words[ASLEEP] -= 1

    def _sleep(self, missing: Callable[[], list[Board]], to_do: str, deadline: Deadline) -> None:
        bell = self.own.bell
        while boards := missing():
            self._require_alive(boards, missing, to_do)
            if deadline.expired():
                self.peers.listen()
                self._require_alive(boards, missing, to_do)
                raise timed_out(self.label, deadline, [board.rank for board in boards], to_do)
            try:
                self.lock.release()
                bell.wait(nap(deadline))
                self.peers.listen_now_and_then()
            finally:
                self.lock.acquire()
            self.require_open()

    def _require_alive(self, boards: list[Board], missing: Callable[[], list[Board]], to_do: str) -> None:
        peers = self.peers
        for board in boards:
            blamed = board.words[BLAME] - 1
            gone = board.words[LEFT] or board.rank in peers.died or board.rank in peers.left
            closing = board.words[CLOSING] and not gone
            # It may have done its part just before it went.
            if (gone or closing or blamed >= 0) and board in missing():
                peers.listen()
                if blamed >= 0:
                    stalled = f"{self.label} needs rank {board.rank} to {to_do}"
                    error = PeerLost(f"{stalled}, but it is stalled by the loss of rank {blamed}", blamed)
                elif closing:
                    reason = f"but rank {board.rank} is closing the segment"
                    error = PeerLost(f"{self.label} needs rank {board.rank} to {to_do}, {reason}", board.rank)
                else:
                    error = peers.loss(self.label, board.rank, to_do)
                # Ranks that wait for this one would otherwise sit out their timeouts.
                self.own.announce(BLAME, 1 + (error.rank or 0), self._neighbours)
                raise error

    def count_live_receivers(self) -> int:
        self.peers.listen_now_and_then()
        died = self.peers.died
        return sum(board.rank not in died for board in self.receivers) if died else len(self.receivers)

    def wait_for_all_to_close(self, timeout: float | None) -> list[int]:
        """Ends early if there are ranks that have waited in vain for this one, and returns them."""
        deadline = Deadline(self.timeout if timeout is None else timeout)
        if not self.is_open():
            return []
        own, neighbours = self.own, self._neighbours

        def stranded() -> list[int]:
            return [board.rank for board in neighbours if board.words[BLAME] == 1 + own.rank]

        try:
            own.announce(CLOSING, 1, neighbours)
            topic = self._closing_topic
            self.peers.exchange(
                self.label, topic, "close it", deadline, among_survivors=True, unless=stranded
            )
        except BaseException:
            own.announce(CLOSING, 0, neighbours)
            raise
        self._closing_topic = ""
        return stranded()

    def leave(self) -> None:
        """Without waiting. What this rank has pushed stays readable, since readers hold the memory too."""
        if self._left:
            return
        self._left = True
        self.own.announce(LEFT, 1, [self.own, *self._neighbours])
        if self._closing_topic:
            self.peers.tell(self._closing_topic)
        del self.own, self.senders, self.receivers, self._neighbours
