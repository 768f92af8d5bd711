"""Convolution, with the filters laid out for the fastest algorithm that the device has."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ventrax.engine._blocks import on_cpu
from ventrax.engine._precision import factor_type

from . import _winograd


def lay_out(kernel: Float[np.ndarray, "outputs inputs height width"], stride: int, precision: str) -> Array:
    """The filters that `convolve` takes. An accelerator's own library picks its algorithm, so it gets them plain."""
    kernel = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0))
    if on_cpu() and kernel.shape[:2] == (3, 3) and stride == 1 and min(kernel.shape[2:]) >= 32:
        # Float32 at either precision: the transforms would magnify bfloat16's rounding a hundredfold.
        return jnp.asarray(_winograd.transform_filters(kernel))
    return jnp.asarray(kernel.astype(factor_type(precision), copy=False))


def convolve(x: Float[Array, "images height width inputs"], filters: Array, stride: int) -> Array:
    """Pads by half the filter's size on both sides, as torch does; XLA's SAME is lopsided at stride 2."""
    if filters.ndim == 3:
        return _winograd.convolve(x, filters)
    x = x.astype(filters.dtype)
    if filters.shape[:2] == (1, 1):
        x = lax.slice(x, (0, 0, 0, 0), x.shape, (1, stride, stride, 1))
        y = lax.dot(x.reshape(-1, x.shape[3]), filters[0, 0], precision="highest", preferred_element_type=jnp.float32)
        return y.reshape(*x.shape[:3], -1)
    if on_cpu() and stride == 1 and filters.shape[3] <= 4:
        return _to_few_channels(x, filters)
    return lax.conv_general_dilated(
        x,
        filters,
        (stride, stride),
        [(size // 2, size // 2) for size in filters.shape[:2]],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision="highest",
        preferred_element_type=jnp.float32,
    )


def _to_few_channels(x: Array, filters: Array) -> Array:
    """As for the gradient of pixels: one product for all taps, whose results are then shifted into place."""
    (size, _, inputs, outputs), (_, height, width, _) = filters.shape, x.shape
    taps = convolve(x, filters.transpose(2, 0, 1, 3).reshape(1, 1, inputs, -1), 1)
    taps = lax.optimization_barrier(jnp.pad(taps, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)]))
    shifted = (
        taps[:, a : a + height, b : b + width, at * outputs : (at + 1) * outputs]
        for at, (a, b) in enumerate(np.ndindex(size, size))
    )
    return functools.reduce(lax.add, shifted)


@jax.custom_vjp
def convolve_both_ways(x: Float[Array, "images height width inputs"], filters: Array, reverse: Array) -> Array:
    """`convolve` at stride 1. Its gradient is a convolution by `reverse`, as fast as itself; the filters get none."""
    return convolve(x, filters, 1)


convolve_both_ways.defvjp(
    lambda x, filters, reverse: (convolve(x, filters, 1), reverse),
    lambda reverse, slope: (convolve(slope, reverse, 1), None, None),
)


def reverse_of(kernel: Float[np.ndarray, "outputs inputs height width"]) -> np.ndarray:
    return kernel.swapaxes(0, 1)[:, :, ::-1, ::-1]
