"""3 x 3 convolution by Winograd's F(4, 3): a quarter of the multiplications (Lavin & Gray 2016).

Each 6 x 6 patch is transformed, multiplied by the transformed filters in 36 matrix products, and transformed back to
4 x 4 outputs. The transforms are sums of strided slices, which XLA turns into one vectorised loop an axis.
"""

import functools

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ventrax.engine._blocks import aligned
from ventrax.engine._precision import product

TILE, PATCH = 4, 6
# The fewest tiles in a band, for each channel.
BAND = 2
# Polynomials evaluated at 0, 1, -1, 2, -2 and infinity.
_PATCHES = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_FILTERS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUTS = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


def transform_filters(kernel: Float[np.ndarray, "3 3 inputs outputs"]) -> Float[np.ndarray, "36 inputs outputs"]:
    filters = aligned((PATCH**2, *kernel.shape[2:]))
    both_axes = np.einsum("ri,cj->crij", _FILTERS, _FILTERS).reshape(-1, 9).astype(np.float32)  # columns first
    np.matmul(both_axes, kernel.reshape(9, -1), out=filters.reshape(PATCH**2, -1))
    return filters


@jax.jit
def convolve(
    x: Float[Array, "images height width inputs"], filters: Float[Array, "36 inputs outputs"]
) -> Float[Array, "images height width outputs"]:
    """Stride 1, with one pixel of zeros on each side."""
    images, height, width, _ = x.shape
    rows, columns = -(-height // TILE), -(-width // TILE)
    # Bands of rows keep the transformed patches in cache, but each reads all the filters again.
    most = max(1, int(rows * columns / (BAND * max(filters.shape[1:]))))
    bands = min(range(most, most // 2, -1), key=lambda count: -rows % count)
    rows = -(-rows // bands)
    margins = [(0, 0, 0), (1, TILE * rows * bands - height + 1, 0), (1, TILE * columns - width + 1, 0), (0, 0, 0)]
    # Without the barriers XLA fuses the passes, and computes the earlier one again for each tap of the later.
    x = lax.optimization_barrier(lax.pad(x, np.float32(0), margins))
    if bands == 1:
        return _unpadded(x, filters)[:, :height, :width]

    def band(at: Array, y: Array) -> Array:
        corner = at // bands, at % bands * TILE * rows, 0, 0
        patch = lax.dynamic_slice(x, corner, (1, TILE * rows + 2, *x.shape[2:]), allow_negative_indices=False)
        return lax.dynamic_update_slice(y, _unpadded(patch, filters), corner, allow_negative_indices=False)

    # Filled from x: XLA would hand a constant, and all that follows it, to another thread.
    y = lax.broadcast(x[0, 0, 0, 0], (images, TILE * rows * bands, TILE * columns, filters.shape[2]))
    return lax.fori_loop(0, images * bands, band, y)[:, :height, :width]


def _unpadded(x: Array, filters: Array) -> Array:
    images, rows, columns = len(x), x.shape[1] // TILE, x.shape[2] // TILE
    x = lax.optimization_barrier(_mix(_PATCHES, _taps(x, 1), 0))
    x = _mix(_PATCHES, _taps(x, 3), 0)
    y = product("pti,pio->pto", x.reshape(PATCH**2, -1, x.shape[-1]), filters)
    y = y.reshape(PATCH, PATCH, images, rows, columns, -1)
    y = lax.optimization_barrier(_mix(_OUTPUTS, _unstack(y, 1), 0))
    y = _mix(_OUTPUTS, _unstack(y, 1), 4)
    return y.transpose(1, 2, 0, 3, 4, 5).reshape(images, TILE * rows, TILE * columns, -1)


def _taps(x: Array, axis: int) -> list[Array]:
    reach = x.shape[axis] - PATCH + 1
    return [lax.slice_in_dim(x, tap, tap + reach, TILE, axis) for tap in range(PATCH)]


def _unstack(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, at, axis, keepdims=False) for at in range(x.shape[axis])]


def _mix(matrix: tuple[tuple[int, ...], ...], parts: list[Array], axis: int) -> Array:
    """`matrix @ parts` along a new axis, skipping the zeros. Plain `lax` traces several times faster than `jnp`."""
    parts = [lax.expand_dims(part, [axis]) for part in parts]
    terms = [
        [
            part if factor == 1 else lax.mul(part, np.float32(factor))
            for factor, part in zip(row, parts, strict=True)
            if factor
        ]
        for row in matrix
    ]
    return lax.concatenate([functools.reduce(lax.add, row) for row in terms], axis)
