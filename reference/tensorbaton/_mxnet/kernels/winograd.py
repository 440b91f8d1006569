"""Winograd's F(m, 3): an m x m tile of a 3x3 convolution from (m + 2)^2 products in place of 9 m^2.

A two-dimensional transform is the Kronecker square of the one-dimensional one, so each is a single matrix
product over all tiles and channels.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._cached_op import tuning
from ..._cached_op.backend import FLOAT, Array, Shape
from ..._cached_op.planner import Planner, constant
from .bands import bands
from .products import mix_rows, multiply

# Where the polynomials are evaluated, besides infinity. 1/2 with -2 rounds less than the usual 2 with -2.
_POINTS = {2: (1, -1, 0), 4: (1, -1, 0, 0.5, -2)}


class _Transforms(NamedTuple):
    image: Array
    kernel: Array
    output: Array


@functools.cache
def _transforms(tile: int) -> _Transforms:
    points = np.array(_POINTS[tile], float)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    # Lagrange's basis. Its denominators go with the kernel, which leaves the image's transform exact.
    numerators = [np.poly(np.delete(points, index)) for index in range(len(points))]
    denominators = [np.polyval(numerator, point) for numerator, point in zip(numerators, points, strict=True)]
    image = np.array([*([*numerator[::-1], 0] for numerator in numerators), np.poly(points)[::-1]])
    kernel = evaluation(3) / np.array([*denominators, 1])[:, None]
    return _Transforms(
        *(constant(np.kron(m, m).astype(FLOAT, "C")) for m in (image, kernel, evaluation(tile).T))
    )


def transform(taps: Array, tile: int) -> Array:
    """From weights of (9, channels, filters) to ((tile + 2)^2, channels, filters)."""
    flat: Array = _transforms(tile).kernel @ taps.reshape(9, -1)
    return flat.reshape(-1, *taps.shape[1:])


def convolve(
    plan: Planner, image: Array, filters: Array, bias: Array | None, pad: Shape, out: Array
) -> tuple[Array, Array]:
    """`image` and `out` are (batch, height, width, channels); `filters` are `transform`'s, in panels.

    Returns the padded image and the energy of its pixels, for `mend`.
    """
    points, _, channels, _ = filters.shape
    side = math.isqrt(points)
    tile = side - 2
    transforms = _transforms(tile)
    widths = [(before, before + -length % tile) for before, length in zip(pad, out.shape[1:3], strict=True)]
    padded = plan.padded(image, [(0, 0), *widths, (0, 0)])
    plan.call(np.einsum, "nhwc,nhwc->nhw", padded, padded, out=(energy := plan.empty(padded.shape[:-1])))
    windows = sliding_window_view(padded, (side, side), axis=(1, 2))[:, ::tile, ::tile]
    band_size = max(
        tuning.WINOGRAD_BAND_TILES, tuning.WINOGRAD_BAND_BYTES // (points * channels * FLOAT.itemsize)
    )
    for images, rows in bands(windows.shape[:3], band_size):
        band = windows[images, rows]
        patches = plan.reshape(band.transpose(4, 5, 0, 1, 2, 3), (points, -1))
        spectra = mix_rows(plan, transforms.image, patches).reshape(points, -1, channels)
        products = multiply(plan, spectra, filters, plan.empty((*spectra.shape[:-1], out.shape[-1])))
        if bias is not None:  # the product at the point (1, 1) goes into every output with weight 1
            plan.per_channel(np.add, products[0], bias, "bias", axis=-1, in_place=True)
        tiles = mix_rows(plan, transforms.output, products.reshape(points, -1))
        tiles = tiles.reshape(tile, tile, *band.shape[:3], -1).transpose(2, 3, 0, 4, 1, 5)
        target = out[images, rows.start * tile : rows.stop * tile]
        for down, tiles_down in _whole_then_partial(target.shape[1], tile):
            for across, tiles_across in _whole_then_partial(target.shape[2], tile):
                source = tiles[:, *tiles_down, *tiles_across]
                plan.copy(target[:, down, across].reshape(source.shape), source)
    return padded, energy


def mend(
    padded: Array,
    energy: Array,
    tile: int,
    weight: Array,
    scale: Array | None,
    bias: Array | None,
    out: Array,
) -> None:
    """Compute directly each output that a pixel of its tile, outside its own window, may have spoilt."""
    _, height, width, channels = out.shape[:3] + padded.shape[-1:]
    # Every window holds one of these, so ordinary data needs no closer look.
    largest = energy.max()
    if largest / tuning.WINOGRAD_ENERGY_RATIO <= energy[:, 1 : height + 1, 1 : width + 1].min() < np.inf:
        return
    in_window = _sliding_max(energy, 3, 1)[:, :height, :width]
    in_tile = _sliding_max(energy, tile + 2, tile).repeat(tile, 1).repeat(tile, 2)[:, :height, :width]
    spoilt = np.nonzero(~(in_tile / tuning.WINOGRAD_ENERGY_RATIO <= in_window) | (in_tile == np.inf))
    windows, matrix = sliding_window_view(padded, (3, 3), axis=(1, 2)), weight.reshape(len(weight), -1).T
    for start in range(0, len(spoilt[0]), tuning.PATCH_BAND_ROWS):
        band = tuple(axis[start : start + tuning.PATCH_BAND_ROWS] for axis in spoilt)
        values = windows[band].reshape(-1, 9 * channels) @ matrix
        out[band] = (values if scale is None else values * scale) + (0 if bias is None else bias)


def _sliding_max(images: Array, side: int, stride: int) -> Array:
    for _ in range(2):
        room = images.shape[1] - side + 1
        rows = [images[:, start : start + room : stride] for start in range(side)]
        images = functools.reduce(np.maximum, rows).swapaxes(1, 2)
    return images


def _whole_then_partial(length: int, tile: int) -> Iterator[tuple[slice, tuple[slice, slice]]]:
    """Stretches of an output axis, each with the tiles, and the part of each tile, that fill it."""
    whole, rest = divmod(length, tile)
    if whole:
        yield slice(whole * tile), (slice(whole), slice(tile))
    if rest:
        yield slice(whole * tile, None), (slice(whole, None), slice(rest))
