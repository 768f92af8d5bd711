"""The distances between patterns. Each is a squared difference that adds up over blocks of units."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

# A Poisson rate is shrunk towards 1 with the weight of a tenth of an observation, so that its logarithm exists.
PRIOR_RATE, PRIOR_WEIGHT = 1.0, 0.1


class Metric(NamedTuple):
    """A row of the table.

    Attributes:
        finish: From the summed squared difference and the number of units to the distance.
        centre: Whether each pattern loses its mean.
        unit_length: Whether each pattern is scaled to a root mean square of 1.
        sides: The two factors whose differences are multiplied, if they are not both the pattern.
        noise: Whether patterns are whitened by a noise covariance: `never`, `optional` or `always`.
        cross_validated: Whether only products across runs count.
    """

    finish: Callable[[jax.Array, jax.Array], jax.Array]
    centre: bool = False
    unit_length: bool = False
    sides: Callable[[jax.Array], tuple[jax.Array, jax.Array]] | None = None
    noise: str = "never"
    cross_validated: bool = False


def _root(squares: jax.Array, units: jax.Array) -> jax.Array:
    zero = squares == 0  # kept out of the root, whose slope there would make every gradient NaN
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squares)))


def _half_mean(squares: jax.Array, units: jax.Array) -> jax.Array:
    return squares / (2 * units)


def _mean(squares: jax.Array, units: jax.Array) -> jax.Array:
    return squares / units


def _rate_and_logarithm(counts: jax.Array) -> tuple[jax.Array, jax.Array]:
    rate = (jnp.where(counts < 0, jnp.nan, counts) + PRIOR_RATE * PRIOR_WEIGHT) / (1 + PRIOR_WEIGHT)
    return rate, jnp.log(rate / rate.mean(axis=-2, keepdims=True))


METRICS = {
    "euclidean": Metric(_root),
    "correlation": Metric(_half_mean, centre=True, unit_length=True),
    "cosine": Metric(_half_mean, unit_length=True),
    "mahalanobis": Metric(_root, noise="always"),
    "crossnobis": Metric(_mean, noise="optional", cross_validated=True),
    "poisson": Metric(_mean, sides=_rate_and_logarithm),
}
