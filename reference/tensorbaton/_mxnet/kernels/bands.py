"""Cuts a convolution's output into pieces whose working set stays in cache."""

import itertools
import math
from collections.abc import Iterator

from ..._cached_op.backend import Shape


def bands(grid: Shape, band_size: int) -> Iterator[tuple[slice, slice]]:
    """(images, rows) of about `band_size` positions of `grid` each: several images, or some rows of one."""
    images, rows, image_size = grid[0], grid[1], math.prod(grid[1:])
    image_parts = math.ceil(images / max(1, band_size // image_size))
    row_parts = min(rows, max(1, round(image_size / band_size)))
    return itertools.product(_evenly(images, image_parts), _evenly(rows, row_parts))


def _evenly(length: int, parts: int) -> list[slice]:
    return [slice(length * part // parts, length * (part + 1) // parts) for part in range(parts)]
