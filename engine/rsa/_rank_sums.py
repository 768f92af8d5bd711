"""What a rank correlation needs of a sorted row, in one pass that never forms the ranks. The fast route on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .._blocks import on_cpu
from .._scans import native

# Running float32 sums over longer rows would lose too much.
LONGEST = 2**21
CHUNK = 2**10

Step = tuple[jax.Array, jax.Array | float, Sequence[jax.Array]]


def is_one_pass(length: int) -> bool:
    return on_cpu() and length <= LONGEST


def rank_sums(read: Callable[[jax.Array], Step], length: int) -> tuple[jax.Array, jax.Array, list[jax.Array]]:
    """The total weight, the weighted sum of squares of the doubled, centred ranks, and their product with each target.

    `read(k)` gives, for each lane's k-th smallest value, an int32 that only its ties share, its weight, and its partner
    in each target. A target is already weighted, and sums to zero.
    """

    def step(k: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        (previous, total, below, tied), (square, products) = state
        key, weight, targets = read(k)
        start = key != previous
        below, after = jnp.where(start, total, below), total + weight
        # A value also raises the rank of the ties before it, whose partners are summed in `tied`.
        tied = [jnp.where(start, 0, part) for part in tied]
        products = [
            sum_ + t * (below + after) + weight * part for sum_, t, part in zip(products, targets, tied, strict=True)
        ]
        square += weight * below * (total + after - below)
        return (key, after, below, [part + t for part, t in zip(tied, targets, strict=True)]), (square, products)

    def chunk(at: jax.Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
        running, sums = lax.fori_loop(at * CHUNK, jnp.minimum((at + 1) * CHUNK, length), step, (state[0], empty[1]))
        return running, jax.tree.map(jnp.add, state[1], sums)

    first, _, targets = read(jnp.int32(0))
    zeros = [jnp.zeros_like(target) for target in targets]
    empty = (first, zeros[0], zeros[0], zeros), (zeros[0], zeros)
    (_, total, _, _), (square, products) = native(lambda: lax.fori_loop(0, -(-length // CHUNK), chunk, empty))
    return total, square, products
