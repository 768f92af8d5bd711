"""The layers that networks are made of. Feature maps are `[images, height, width, channels]`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array

from ventrax.engine._precision import factor_type

from ._checkpoints import Tensor
from ._convolution import convolve, convolve_both_ways, lay_out, reverse_of

# In a tensor's shape: as many classes as the checkpoint has.
CLASSES = -1


class Weighted(nnx.Module):
    """A layer that is built empty and filled from a checkpoint, so that naming layers costs no weights."""

    def tensors(self) -> dict[str, Tensor]:
        """What it needs, by the name of the argument of `fill`."""
        raise NotImplementedError

    def fill(self, precision: str, **tensors: np.ndarray) -> None:
        raise NotImplementedError


class Conv(Weighted):
    """A convolution with a bias, or with the batch normalisation `norm` folded into it.

    If `both_ways` is set before it is filled, it also keeps the filters that make its input's gradient fast.
    """

    def __init__(self, key: str, inputs: int, outputs: int, size: int, stride: int = 1, norm: str = "") -> None:
        self.key, self.norm, self.stride = key, norm, stride
        self.shape, self.both_ways = (outputs, inputs, size, size), False

    def tensors(self) -> dict[str, Tensor]:
        vectors = {"bias": "bias"}
        if self.norm:
            vectors |= {"gain": "weight", "mean": "running_mean", "variance": "running_var"}
        return {"kernel": Tensor((f"{self.key}.weight",), self.shape)} | {
            role: Tensor((f"{self.norm or self.key}.{name}",), self.shape[:1]) for role, name in vectors.items()
        }

    def fill(self, precision: str, **tensors: np.ndarray) -> None:
        kernel, bias = tensors["kernel"], tensors["bias"]
        if self.norm:
            gain = tensors["gain"] / np.sqrt(tensors["variance"] + 1e-5)
            kernel, bias = kernel * gain[:, None, None, None], bias - tensors["mean"] * gain
        self.filters = nnx.Param(lay_out(kernel, self.stride, precision))
        self.bias = nnx.Param(jax.device_put(bias))
        if self.both_ways:
            self.reverse = nnx.Param(lay_out(reverse_of(kernel), 1, precision))

    def __call__(self, x: Array) -> Array:
        if self.both_ways:
            return convolve_both_ways(x, self.filters[...], self.reverse[...]) + self.bias[...]
        return convolve(x, self.filters[...], self.stride) + self.bias[...]


class Linear(Weighted):
    """A fully connected layer. `keys` are its names in the checkpoints of different publishers."""

    def __init__(self, keys: tuple[str, ...], inputs: int, outputs: int) -> None:
        self.keys, self.shape = keys, (outputs, inputs)

    def tensors(self) -> dict[str, Tensor]:
        shapes = {"weight": self.shape, "bias": self.shape[:1]}
        return {role: Tensor(tuple(f"{key}.{role}" for key in self.keys), shape) for role, shape in shapes.items()}

    def fill(self, precision: str, **tensors: np.ndarray) -> None:
        weight = tensors["weight"].reshape(-1, self.shape[1])
        self.weight = nnx.Param(jax.device_put(weight.astype(factor_type(precision), copy=False)))
        self.bias = nnx.Param(jax.device_put(tensors["bias"]))

    def __call__(self, x: Array) -> Array:
        # With the weights on the left, XLA streams them as they lie instead of repacking them for every batch.
        columns = lax.optimization_barrier(flatten(x).T.astype(self.weight.dtype))
        y = lax.dot(self.weight[...], columns, precision="highest", preferred_element_type=jnp.float32)
        return lax.optimization_barrier(y).T + self.bias[...]


@dataclass(frozen=True)
class Normalise:
    """uint8 pixels, or floats from 0 to 1, to the scale on which the network was trained."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def __call__(self, x: Array) -> Array:
        x = x.astype(jnp.float32) / 255 if x.dtype == jnp.uint8 else x
        return (x - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)


@dataclass(frozen=True)
class MaxPool:
    size: int
    stride: int
    padding: int = 0

    def __call__(self, x: Array) -> Array:
        return _pooled(_padded(x, self.padding, -np.inf), self.size, self.stride, lax.max)


@dataclass(frozen=True)
class AveragePool:
    """Padding counts as zeros. Without any, an odd side is completed by its last cell, so that no pixel goes unseen."""

    size: int
    stride: int
    padding: int = 0

    def __call__(self, x: Array) -> Array:
        if not self.padding:
            x = jnp.pad(x, [(0, 0), *((0, (self.size - side) % self.stride) for side in x.shape[1:3]), (0, 0)], "edge")
        if self.size == self.stride and not self.padding:
            return _tile_sums(x, self.size) / self.size**2
        return _pooled(_padded(x, self.padding, 0), self.size, self.stride, lax.add) / self.size**2


def _padded(x: Array, padding: int, value: float) -> Array:
    if not padding:
        return x
    margin = (padding, padding, 0)
    return lax.optimization_barrier(lax.pad(x, np.float32(value), [(0, 0, 0), margin, margin, (0, 0, 0)]))


def _pooled(x: Array, size: int, stride: int, combine: Callable[[Array, Array], Array]) -> Array:
    # Combining shifted slices is vectorised on a CPU; reduce_window is not.
    for axis in (1, 2):
        reach = x.shape[axis] - size + 1
        x = functools.reduce(combine, (lax.slice_in_dim(x, at, at + reach, stride, axis) for at in range(size)))
    return x


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _tile_sums(x: Array, size: int) -> Array:
    return _pooled(x, size, size, lax.add)


_tile_sums.defvjp(
    lambda x, size: (_tile_sums(x, size), None),
    lambda size, _, slope: (slope.repeat(size, axis=1).repeat(size, axis=2),),
)


relu = jax.nn.relu


def global_average(x: Array) -> Array:
    return x.mean(axis=(1, 2))


def identity(x: Array) -> Array:
    """Gives the output of the step before it a second name."""
    return x


def flatten(x: Array) -> Array:
    """`[images, units]` in torch's order: channel, row, column."""
    return (x.transpose(0, 3, 1, 2) if x.ndim == 4 else x).reshape(len(x), -1)
