"""Running sums and maxima. XLA's own are several times slower on a CPU than a plain loop."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from ._arrays import take


def sums_before(values: Float[Array, "rows lanes"], order: Int[Array, " rows"]) -> Float[Array, "rows+1 lanes"]:
    """Row k is the sum of `values[order[:k]]`."""

    def loop() -> Array:
        def step(total: Array, row: Array) -> tuple[Array, Array]:
            return total + take(values, row), total

        return lax.scan(step, jnp.zeros_like(values[0]), jnp.pad(order, (0, 1)))[1]

    def parallel() -> Array:
        return jnp.pad(jnp.cumsum(take(values, order), axis=0), ((1, 0), (0, 0)))

    return lax.platform_dependent(cpu=loop, default=parallel)


def running_max(x: Int[Array, " values"], reverse: bool = False) -> Int[Array, " values"]:
    def loop() -> Array:
        return lax.scan(lambda most, value: (lax.max(most, value),) * 2, x[-1 if reverse else 0], x, reverse=reverse)[1]

    return lax.platform_dependent(cpu=loop, default=lambda: lax.cummax(x, reverse=reverse))
