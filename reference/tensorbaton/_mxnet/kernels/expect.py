"""The refusals that kernels share. The caller adds the node and its inputs to the message."""

from ..._cached_op.backend import Array, Shape
from ..attributes import Attrs

MAX_AXES = 16
MAX_LENGTH = 2**16  # of the things that planning walks along: windows, bins, resized sides, parts


def shape(array: Array, expected: Shape, role: str) -> None:
    if array.shape != expected:
        raise ValueError(f"expected {role} of shape {expected}, not {array.shape}")


def rank(x: Array, least: int, most: int = MAX_AXES) -> None:
    if not least <= x.ndim <= most:
        wanted = least if least == most else f"at least {least}" if x.ndim < least else f"at most {most}"
        raise ValueError(f"expected data with {wanted} axes, not shape {x.shape}")


def axis(position: int, axes: int) -> int:
    """`position` counted from the front."""
    if not -axes <= position < axes:
        raise ValueError(f"axis {position} is out of range for {axes} axes")
    return position % axes


def axes(positions: Shape, count: int) -> Shape:
    found = tuple(axis(position, count) for position in positions)
    if len(set(found)) < len(found):
        raise ValueError(f"axes {positions} name an axis twice")
    return found


def modest(**lengths: Shape) -> None:
    for key, values in lengths.items():
        if max(values, default=0) > MAX_LENGTH:
            raise ValueError(f"{key} reaches {max(values)}, and the limit is {MAX_LENGTH}")


def window(a: Attrs, **defaults: int) -> None:
    """Give each of `defaults` a value per axis of the kernel."""
    if not 1 <= len(a.kernel) <= 3:
        raise ValueError(f"kernel={a.kernel} must have 1 to 3 lengths")
    if a.layout and len(a.layout) != len(a.kernel) + 2:
        raise ValueError(f"layout={a.layout} does not fit kernel={a.kernel}")
    for key, default in defaults.items():
        values = getattr(a, key) or (default,) * len(a.kernel)
        if len(values) != len(a.kernel):
            raise ValueError(f"{key}={values} must have as many numbers as kernel={a.kernel}")
        setattr(a, key, values)
