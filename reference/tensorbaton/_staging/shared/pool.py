"""The account of a map's shared buffers: who uses each, and which are spare. It touches no file."""

from dataclasses import dataclass, field
from typing import TypeAlias

CallId: TypeAlias = tuple[int, int]  # a holder, and its number for the call


@dataclass(slots=True)
class Buffer:
    number: int
    size: int
    users: dict[CallId, bool] = field(default_factory=dict)  # and whether each is a peek
    staged: bool = False  # the map holds it
    inherited: bool = False  # a forked process may look at it for good, so it is neither reused nor emptied
    spare_since: float = 0.0


class Pool:
    def __init__(self) -> None:
        self.buffers: dict[int, Buffer] = {}
        self.spare: dict[int, Buffer] = {}  # oldest first
        self.made = 0
        self.ended: list[Buffer] = []  # until the replayer has seen them
        self.most_spare = 0
        self.now = 0.0
        self._used_by: dict[CallId, set[int]] = {}

    def reserve(self, user: CallId, nbytes: int, size: int) -> tuple[int, int, bool]:
        """A buffer's number and size, and whether its file has yet to be made, with `size` bytes."""
        for buffer in reversed(self.spare.values()):  # the latest may still be in the processor's cache
            if nbytes <= buffer.size <= 2 * size:
                del self.spare[buffer.number]
                self.use(user, buffer.number)
                return buffer.number, buffer.size, False
        self.made += 1
        self.buffers[self.made] = Buffer(self.made, size)
        self.use(user, self.made)
        return self.made, size, True

    def use(self, user: CallId, number: int, peeks: bool = False) -> None:
        self.buffers[number].users[user] = peeks
        self._used_by.setdefault(user, set()).add(number)

    def release(self, user: CallId, number: int, reuse: bool = True) -> None:
        """Harmless to repeat."""
        numbers = self._used_by.get(user)
        if numbers and number in numbers:
            numbers.remove(number)
            if not numbers:
                del self._used_by[user]
            del self.buffers[number].users[user]
            self._put_aside_if_unused(self.buffers[number], reuse)

    def abandon(self, user: CallId) -> None:
        """Its buffers are not reused, since their files may be half made."""
        for number in list(self._used_by.get(user, ())):
            self.release(user, number, reuse=False)

    def users_in(self, holder: int) -> list[CallId]:
        return [user for user in self._used_by if user[0] == holder]

    def inherit(self, holder: int) -> None:
        for user in self.users_in(holder):
            for number in self._used_by[user]:
                self.buffers[number].inherited = True

    def stage(self, number: int, staged: bool) -> None:
        self.buffers[number].staged = staged
        self._put_aside_if_unused(self.buffers[number], reuse=True)

    def trim(self, before: float = -1.0) -> None:
        """End the spare buffers that are too many, and those that have been spare since that time."""
        for buffer in list(self.spare.values()):
            if len(self.spare) > self.most_spare or buffer.spare_since < before:
                del self.spare[buffer.number]
                self.ended.append(self.buffers.pop(buffer.number))

    def _put_aside_if_unused(self, buffer: Buffer, reuse: bool) -> None:
        if buffer.users or buffer.staged:
            return
        if reuse and not buffer.inherited:
            buffer.spare_since = self.now
            self.spare[buffer.number] = buffer
            if len(self.spare) > self.most_spare:
                self.trim()
        else:
            self.ended.append(self.buffers.pop(buffer.number))
