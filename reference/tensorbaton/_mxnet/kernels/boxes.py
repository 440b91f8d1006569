"""The end of an object detector: from offsets to boxes, and from many boxes to the best of each object."""

import numpy as np

from ..._cached_op.backend import Array
from ..._cached_op.planner import Planner
from ..attributes import Attrs
from . import expect


def decode(plan: Planner, a: Attrs, offsets: Array, anchors: Array) -> Array:
    """The corners of each anchor, once its centre is moved and its sides are scaled by its offsets."""
    expect.rank(offsets, 3, 3)
    expect.shape(offsets, (*offsets.shape[:2], 4), "data")
    expect.shape(anchors, (1, *offsets.shape[1:]), "anchors")
    out = plan.empty(offsets.shape)
    for axis, (shift_std, growth_std) in enumerate([(a.std0, a.std2), (a.std1, a.std3)]):
        centre, side = anchors[..., axis], anchors[..., axis + 2]
        if a.format == "corner":
            side = plan.apply(np.subtract, side, centre)
            centre = plan.apply(np.add, centre, plan.apply(np.multiply, side, 0.5))
        shift = plan.apply(np.multiply, plan.apply(np.multiply, offsets[..., axis], shift_std), side)
        centre = plan.apply(np.add, shift, centre)
        growth = plan.apply(np.multiply, offsets[..., axis + 2], growth_std)
        if a.clip > 0:
            growth = plan.apply(np.minimum, growth, a.clip)
        half = plan.apply(np.multiply, plan.apply(np.multiply, plan.apply(np.exp, growth), side), 0.5)
        plan.call(np.subtract, centre, half, out=out[..., axis])
        plan.call(np.add, centre, half, out=out[..., axis + 2])
    return out


def settle_suppression(a: Attrs) -> None:
    a.coordinates = slice(a.coord_start, a.coord_start + 4)
    columns = [*range(a.coord_start, a.coord_start + 4), a.score_index, *[a.id_index] * (a.id_index >= 0)]
    if len(set(columns)) < len(columns):
        raise ValueError("score_index, id_index and the four columns from coord_start must all differ")
    a.columns = max(columns) + 1


def suppression(plan: Planner, a: Attrs, x: Array) -> Array:
    """Each image's best boxes in order of score, and then rows of -1."""
    expect.rank(x, 2)
    if x.shape[-1] < a.columns:
        raise ValueError(f"expected at least {a.columns} numbers for each box, not {x.shape[-1]}")
    if a.topk == 0:  # MXNet then does nothing at all
        return x
    out = plan.empty(x.shape)
    plan.call(_suppress, a, x, out)
    return out


def _suppress(a: Attrs, x: Array, out: Array) -> None:
    out.fill(-1)
    for image in np.ndindex(x.shape[:-2]):
        rows = _candidates(a, x[image])
        rows = rows[_survivors(a, rows)]
        if a.in_format != a.out_format:
            boxes = rows[:, a.coordinates]
            converted = _corners(boxes) if a.out_format == "corner" else _centres(boxes)
            np.copyto(boxes, converted, where=~(boxes[:, :1] < 0))  # MXNet takes the rest for empty rows
        out[image][: len(rows)] = rows


def _candidates(a: Attrs, rows: Array) -> Array:
    """Those that take part, best first. Equal scores keep their order."""
    valid = rows[:, a.score_index] > np.float32(a.valid_thresh)
    if a.id_index >= 0:
        valid &= rows[:, a.id_index] != a.background_id
    positions = np.flatnonzero(valid)
    order = np.argsort(-rows[positions, a.score_index], kind="stable")
    return rows[positions[order[: a.topk if a.topk > 0 else None]]]


def _survivors(a: Attrs, rows: Array) -> Array:
    """Which of the candidates no better survivor of their class overlaps by more than the threshold."""
    boxes = rows[:, a.coordinates]
    corners = (boxes if a.in_format == "corner" else _corners(boxes)).T.copy()
    low, high = corners[:2], corners[2:]
    areas = np.maximum(high - low if a.in_format == "corner" else boxes.T[2:], 0).prod(axis=0)
    by_class = a.id_index >= 0 and not a.force_suppress
    classes = np.trunc(rows[:, a.id_index]) if by_class else np.zeros(len(rows))
    alive = np.ones(len(rows), bool)
    for best in range(len(rows)):
        if alive[best]:
            this, rest = slice(best, best + 1), slice(best + 1, None)
            sides = np.minimum(high[:, this], high[:, rest]) - np.maximum(low[:, this], low[:, rest])
            shared = np.multiply(*np.fmax(sides, 0))
            covered = shared / (areas[best] + areas[rest] - shared) > np.float32(a.overlap_thresh)
            alive[rest] &= ~covered | (classes[rest] != classes[best])
    return alive


def _corners(boxes: Array) -> Array:
    centre, half = boxes[:, :2], boxes[:, 2:] / 2
    return np.hstack([centre - half, centre + half])


def _centres(boxes: Array) -> Array:
    low, high = boxes[:, :2], boxes[:, 2:]
    return np.hstack([(low + high) / 2, high - low])
