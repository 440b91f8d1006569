"""Every choice that changes speed or memory and not meaning. None may depend on flags, load or timing."""

import math

# Element-wise calls see a dense array as rows this long, with a per-channel operand repeated to match:
# NumPy's vector loops want both operands contiguous, and each row costs a call of the loop.
ROW_ELEMENTS = 8192
DEPTHWISE_ROW = 1024

# A convolution gathers patches for one band of its output at a time, so that they stay in cache. Each band
# makes BLAS pack the weights again, which only enough rows repay.
PATCH_BAND_BYTES = 512 * 1024
PATCH_BAND_ROWS = 1024
GPU_PATCH_BAND_BYTES = 256 * 1024 * 1024  # there bands only bound the workspace
WINOGRAD_BAND_BYTES = 1024 * 1024
WINOGRAD_BAND_TILES = 196

# On AVX-512, OpenBLAS multiplies without first packing its operands if there are no more multiply-adds than
# this. Weights kept in narrow panels, times a strip of rows at a time, stay below it.
UNPACKED_MULTIPLY_ADDS = 10**6
PANEL_COLUMNS = 64
MIXED_COLUMNS = 256  # at a time, in Winograd's transforms

# A longer sum is made in float64. NumPy adds pairwise only along a contiguous axis.
LONGEST_FLOAT32_SUM = 128
# Winograd's rounding goes with the largest pixel of a tile. An output is computed directly if that pixel has
# more than this many times the energy of any in its own window.
WINOGRAD_ENERGY_RATIO = 1024

# A step is cut in two if it takes longer than the first figure, and further while each piece takes the second.
CUT_MICROSECONDS = 25
PIECE_MICROSECONDS = 150
MOST_PIECES = 16
LARGE_WEIGHTS = 100_000  # elements, from which preparing them is shared out too
ROWS_TO_A_PIECE = 128  # of one matrix product

PLANS_KEPT = 32  # per op and its clones
# Kept bound under every flag: binding holds the GIL, which stalls the other callers.
SMALL_WORKSPACE_BYTES = 16 * 1024 * 1024
GPU_SMALL_WORKSPACE_BYTES = 256 * 1024 * 1024  # there binding takes longer than running


def winograd_tile(output: tuple[int, ...], channels: int) -> int | None:
    """The m (2 or 4) of F(m, 3) for a 3x3 convolution with this output, or None to multiply patches.

    A larger tile saves more arithmetic but has larger weights to stream, which takes many tiles to repay.
    """
    images, height, width, filters = output
    if min(channels, filters) < 32:  # the transforms would cost more than the products save
        return None
    for tile, fewest in ((4, 32), (2, 16)):
        tiles = images * math.ceil(height / tile) * math.ceil(width / tile)
        if min(height, width) >= tile and tiles >= fewest:
            return tile
    return None


def pass_microseconds(elements: int) -> float:
    return elements / 3000


def product_microseconds(multiply_adds: int, weights: int) -> float:
    return multiply_adds / 50_000 + pass_microseconds(weights)


def pieces(microseconds: float) -> int:
    """A power of two, so that the cuts of neighbouring steps fall together."""
    if microseconds < CUT_MICROSECONDS:
        return 1
    return min(MOST_PIECES, max(2, 1 << int(microseconds / PIECE_MICROSECONDS).bit_length() >> 1))


def strip_rows(inner: int) -> int:
    return UNPACKED_MULTIPLY_ADDS // (inner * PANEL_COLUMNS)


def suits_panels(inner: int, columns: int) -> bool:
    return columns % PANEL_COLUMNS == 0 and strip_rows(inner) >= 12


def copies_by_channel(shape: tuple[int, ...]) -> bool:
    """Whether interleaving planes into this channels-last shape takes one call per channel."""
    return shape[-1] <= 4 and math.prod(shape) >= 16384


def blas_may_use_threads(rows: int, inner: int, columns: int) -> bool:
    """False only well below the sizes at which BLAS libraries start to split a product."""
    return rows * inner * columns > (2**13 if min(rows, inner, columns) == 1 else 2**16)
