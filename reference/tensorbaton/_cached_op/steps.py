"""What a plan is made of: array calls, on views of blocks of the workspace."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .backend import ALIGNMENT, Shape


class Block:
    """A stretch of the workspace, in use from step `first` to step `last`."""

    __slots__ = ("first", "last", "nbytes", "offset")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes + -nbytes % ALIGNMENT
        self.first: int | None = None
        self.last = self.offset = 0

    def use(self, step: int) -> None:
        if self.first is None:
            self.first = step
        self.last = step


class View(NamedTuple):
    block: Block
    offset: int
    shape: Shape
    strides: Shape

    def elements(self) -> tuple[object, ...]:
        """Equal for views that put the same elements at the same places in their blocks."""
        return self.offset, self.shape, [s for s, n in zip(self.strides, self.shape, strict=True) if n > 1]


class Step(NamedTuple):
    function: Callable[..., object]
    args: tuple[Any, ...]  # views, constant arrays and plain values
    keywords: dict[str, Any]
