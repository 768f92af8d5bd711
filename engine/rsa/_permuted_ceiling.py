"""The null distribution of the noise ceiling."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from .._arrays import take
from .._blocks import block_size, map_blocks
from .._kernels import kernel
from ._ceiling import Group, check_pooling, group_of, mean_bounds
from ._compare import checked, cost_of, has_data
from ._draws import Stream, check_draws, shuffles
from ._gaps import design_blocks, designs
from ._pairs import condition_count, pair_indices, to_square

# Draws this close to the observed bound are ties.
ROUNDING = 1e-6


class PermutedCeiling(NamedTuple):
    """The result of `permuted_ceiling`.

    Attributes:
        null_lower: `[..., draws]`, the lower bound's mean over subjects in each draw.
        null_upper: The same for the upper bound.
        p_lower: `[...]`, (b + 1) / (draws + 1), b counting the draws that tie or beat `lower`.
        lower: `[...]`, the observed mean lower bound.
        upper: The same for the upper bound.
    """

    null_lower: np.ndarray
    null_upper: np.ndarray
    p_lower: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def permuted_ceiling(
    brain: Float[ArrayLike, "*batch subjects pairs"],
    *,
    n: int = 10_000,
    seed: int = 0,
    start: int = 0,
    pooling: str = "rank",
    method: str = "spearman",
    control: Float[ArrayLike, "*batch controls pairs"] | None = None,
    precision: str = "exact",
) -> PermutedCeiling:
    """Both bounds when each subject's conditions are relabelled independently: do the subjects agree at all?

    Wholly missing conditions are dropped. With scattered gaps, which relabelling would move, or with a single
    subject, the nulls and p are NaN. The options are those of `noise_ceiling` and `permutation_test`.
    """
    how, entries = checked(method, precision, brain=brain, control=control)
    check_pooling(pooling)
    check_draws(n, seed, start)
    observed = np.empty((2, entries.count))
    null = np.full((2, entries.count, n), np.nan, np.float32)
    for design in designs(entries):
        for (at,), (subjects, controls) in design_blocks(entries, design, 2.0**40):
            subjects = subjects[:, has_data(subjects)[0]] if has_data(subjects).any() else subjects
            group = group_of(subjects, controls, how, pooling)
            if design.usable is None and subjects.shape[1] > 1:
                observed[:, at] = _fill(null[:, at], group, seed, start, precision)
            else:
                observed[:, at] = np.asarray(mean_bounds(group, has_data(subjects), precision))[:, 0]
                observed[:, at] += 0 if subjects.shape[1] > 1 else np.nan
    return _result(*null.reshape(2, *entries.shape, n), *observed.reshape(2, *entries.shape))


def join_ceilings(blocks: list[PermutedCeiling]) -> PermutedCeiling:
    """One result from results for the same data on consecutive runs of draws."""
    nulls = (np.concatenate(parts, axis=-1) for parts in zip(*(block[:2] for block in blocks), strict=True))
    return _result(next(nulls), next(nulls), blocks[0].lower, blocks[0].upper)


def _result(null_lower: np.ndarray, null_upper: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> PermutedCeiling:
    # A draw in which the others cancel to a constant has no bound, and counts against the subjects.
    reached = (~(null_lower < (np.asarray(lower) - ROUNDING).astype(np.float32)[..., None])).sum(axis=-1)
    undefined = np.isnan(lower) | np.isnan(null_lower).all(axis=-1)
    p = np.where(undefined, np.nan, (reached + 1) / (null_lower.shape[-1] + 1))[()]
    return PermutedCeiling(null_lower, null_upper, p, lower, upper)


def _fill(null: np.ndarray, group: Group, seed: int, start: int, precision: str) -> np.ndarray:
    """Fills `null [2, draws]`, and returns the observed bounds."""
    _, subjects, pairs = group.values.shape
    conditions = condition_count(pairs)
    size = block_size(2 * cost_of(subjects + 1, pairs, group.method), null.shape[1] + 1)
    counts, cells = np.ones((size, subjects), np.int32), jax.device_put(pair_indices(conditions))
    squares, raw = _squares(group.values[0]), None
    if group.pooled is not None:  # scaled by a power of two, which keeps sums of small integers exact in float32
        raw = _squares(np.ldexp(group.pooled[0], -np.frexp(np.abs(group.pooled).max())[1]))

    def score(orders: np.ndarray) -> np.ndarray:
        orders = orders.reshape(size, subjects, conditions)
        values = _relabel(squares, cells, orders)
        pooled = None if raw is None else _relabel(raw, cells, orders)
        return np.asarray(mean_bounds(group._replace(values=values, pooled=pooled), counts, precision))

    def block(first: int) -> np.ndarray:
        # The observed bounds take the same route as a draw, and so the same rounding: they are the draw before.
        lead = 1 if first < 0 else 0
        orders = shuffles(Stream.CEILING, seed, (start + first + lead) * subjects, (size - lead) * subjects, conditions)
        return score(np.concatenate([np.tile(np.arange(conditions, dtype=np.int32), (lead * subjects, 1)), orders]))

    every = np.concatenate(list(map_blocks(block, range(-1, null.shape[1], size))), axis=1)
    null[:] = every[:, 1 : null.shape[1] + 1]
    return every[:, 0]


_squares = jax.jit(to_square)


@kernel()
def _relabel(squares: jax.Array, cells: jax.Array, orders: jax.Array) -> jax.Array:
    """`[subjects, conditions, conditions]` to `[draws, subjects, pairs]`."""
    draws, subjects, conditions = orders.shape
    index = orders.reshape(-1, conditions).T.astype(jnp.uint32)
    rows = (index + jnp.tile(jnp.arange(subjects, dtype=jnp.uint32), draws) * conditions) * conditions
    rows, index = jax.lax.optimization_barrier((rows, index))
    moved = jax.lax.optimization_barrier(take(squares.ravel(), take(rows, cells[0]) + take(index, cells[1])))
    return moved.T.reshape(draws, subjects, -1)
