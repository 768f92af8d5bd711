"""Permutation tests of model RDMs against a group of subjects."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from .._blocks import map_blocks, spans
from ._compare import checked
from ._draws import Stream, check_draws, is_enumerated, orderings, shuffles
from ._fdr import fdr
from ._gaps import design_blocks, designs
from ._nulls import Null, is_linear, null_of

PILOT = 512
# Draws this close to the observed value, relative to its size and the null's width, are ties.
ROUNDING = 2e-6


class PermutationTest(NamedTuple):
    """The result of `permutation_test`. All p values are one-tailed; an undefined score has NaN.

    Attributes:
        observed: `[..., m]`, the mean score over subjects.
        p: `[..., m]`, uncorrected.
        p_max: `[..., m]`, corrected within the model's group by the standardised maximum.
        null: `[..., draws, m]`, or `None`.
        null_max: `[..., draws, groups]`, the standardised maxima, groups in sorted order.
        draws: The number of relabellings.
        exact: Whether they were all that there are.
        z: `[..., m]`, `observed` standardised by its own null.
        p_max_all: `[..., m]`, corrected by the maximum over all models and batch entries.
        p_fdr: `[..., m]`, Benjamini-Hochberg over all models and batch entries.
    """

    observed: np.ndarray
    p: np.ndarray
    p_max: np.ndarray
    null: np.ndarray | None
    null_max: np.ndarray
    draws: int
    exact: bool
    z: np.ndarray
    p_max_all: np.ndarray
    p_fdr: np.ndarray


def permutation_test(
    rdms: Float[ArrayLike, "*batch m pairs"],
    brain: Float[ArrayLike, "*batch subjects pairs"],
    *,
    n: int = 10_000,
    seed: int = 0,
    start: int = 0,
    groups: Sequence[Any] | np.ndarray | None = None,
    keep_null: bool = True,
    method: str = "spearman",
    control: Float[ArrayLike, "*batch controls pairs"] | None = None,
    precision: str = "exact",
) -> PermutationTest:
    """Tests each model's mean score over subjects against relabellings of the conditions.

    p = (b + 1) / (n + 1), b counting the draws that tie or beat the observed score. With at most max(n, 5040)
    orderings of the conditions, all are used and p = b / orderings.

    Args:
        n: The number of draws: `start` to `start + n - 1`, the same for all batch entries.
        groups: A label for each model, such as its network. By default all are one group.
        keep_null: Whether to return every draw's scores.
        method: As in `compare`.
        control: As in `compare`. What the controls leave of a model is permuted, and partialled again.
    """
    how, entries = checked(method, precision, rdms=rdms, brain=brain, control=control)
    check_draws(n, seed, start)
    found = designs(entries)
    (models, pairs), subjects = entries.arrays[0].shape[-2:], entries.arrays[1].shape[-2]
    members, group_of = _groups(groups, models)
    kept = np.any([design.conditions for design in found], axis=0)
    conditions = int(kept.sum())
    exact = is_enumerated(conditions, n)
    draws = math.factorial(conditions) if exact else n

    def relabellings(stream: Stream, first: int, count: int) -> np.ndarray:
        if stream is Stream.PILOT:
            return shuffles(stream, seed, first, count, conditions)
        return (
            orderings(first, count, conditions) if exact else shuffles(stream, seed, start + first, count, conditions)
        )

    observed, z, bar = np.empty((3, entries.count, models))
    counts = np.zeros((2, entries.count, models), np.int64)
    null = np.empty((entries.count, models, draws), np.float32) if keep_null else None
    null_max = np.empty((entries.count, len(members), draws), np.float32)
    shared = entries.arrays[0].size == models * pairs
    for design in found:
        cost = pairs * max(subjects / 8, 1 if shared else models) if is_linear(how, design.usable) else 2.0**40
        among = design.conditions[kept]
        for at, (a, b, c) in design_blocks(entries, design, cost):
            statistic = null_of(a, b, c, design.usable, how, precision, draws)
            draw = functools.partial(_draw, statistic, relabellings, among)
            deviation, centre, spread = _standardisers(statistic, draw, int(among.sum()))
            observed[at], z[at] = deviation + np.asarray(statistic.offset), (deviation - centre) / spread
            least = deviation - ROUNDING * (np.abs(deviation) + spread)
            bar[at] = (least - centre) / spread
            limits = jax.device_put((least, centre, spread, np.broadcast_to(statistic.offset, least.shape), members))
            counts[:, at] = _count(draw, statistic.size, limits, group_of, at, null, null_max)

    # A maximum is never below its own member, whatever rounding did.
    short = sum(np.searchsorted(np.sort(null_max[..., span].max(axis=(0, 1))), bar) for span in spans(draws, 2**16))
    overall = np.maximum(draws - short, counts.max(axis=0))
    tallies = np.stack([counts[0], counts.max(axis=0), overall]).reshape(3, *entries.shape, models)

    def by_draw(values: np.ndarray) -> np.ndarray:
        return values.reshape(*entries.shape, -1, draws).swapaxes(-1, -2)

    observed, z = (x.reshape(*entries.shape, models) for x in (observed, z))
    return _result(observed, z, tallies, None if null is None else by_draw(null), by_draw(null_max), exact)


def is_exact(brain: ArrayLike, *, n: int, control: ArrayLike | None = None) -> bool:
    """Whether `permutation_test` with `n` draws uses every ordering of the conditions that have data."""
    check_draws(n, 0, 0)
    _, entries = checked("spearman", "exact", brain=brain, control=control)
    return is_enumerated(int(np.any([design.conditions for design in designs(entries)], axis=0).sum()), n)


def join_tests(blocks: Sequence[PermutationTest]) -> PermutationTest:
    """One test from tests of the same data on consecutive runs of draws."""
    if len(blocks) == 1:
        return blocks[0]
    if any(block.exact for block in blocks):
        raise ValueError("an exact test is already whole, and cannot be joined to another")
    tallies = sum(np.rint(np.stack([test.p, test.p_max, test.p_max_all]) * (test.draws + 1)) - 1 for test in blocks)
    nulls = [block.null for block in blocks if block.null is not None]
    null = np.concatenate(nulls, axis=-2) if len(nulls) == len(blocks) else None
    null_max = np.concatenate([block.null_max for block in blocks], axis=-2)
    return _result(blocks[0].observed, blocks[0].z, np.asarray(tallies), null, null_max, exact=False)


def _result(
    observed: np.ndarray, z: np.ndarray, tallies: np.ndarray, null: np.ndarray | None, null_max: np.ndarray, exact: bool
) -> PermutationTest:
    draws, identity = null_max.shape[-2], 0 if exact else 1
    p, p_max, p_max_all = np.where(np.isnan(observed), np.nan, (tallies + identity) / (draws + identity))
    return PermutationTest(observed, p, p_max, null, null_max, draws, exact, z, p_max_all, fdr(p))


def _groups(groups: Sequence[Any] | np.ndarray | None, models: int) -> tuple[np.ndarray, np.ndarray]:
    """The members of each group, repeated to one length, and the group of each model."""
    labels = np.zeros(models, int) if groups is None else np.asarray(groups)
    if labels.shape != (models,):
        raise ValueError(f"groups must have one label for each of the {models} models; found {list(labels.shape)}")
    _, group_of, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members = [np.resize(np.flatnonzero(group_of == group), sizes.max()) for group in range(len(sizes))]
    return np.array(members, np.int32), group_of.astype(np.int32)


def _draw(
    statistic: Null, relabellings: Callable[..., np.ndarray], among: np.ndarray, stream: Stream, first: int
) -> jax.Array:
    orders = relabellings(stream, first, statistic.size)
    if not among.all():  # the order in which a draw puts the conditions that these entries have
        orders = (np.cumsum(among, dtype=np.int32) - 1)[orders[among[orders]]].reshape(len(orders), -1)
    return statistic.draw(orders)


def _standardisers(
    statistic: Null, draw: Callable[[Stream, int], jax.Array], conditions: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The observed value, and its null's mean and standard deviation, none of which depends on the draws asked for."""
    identity = np.tile(np.arange(conditions, dtype=np.int32), (statistic.size, 1))
    deviation = np.asarray(statistic.draw(identity))[..., 0]
    if statistic.spread is not None:
        centre, spread = np.zeros_like(deviation), np.asarray(statistic.spread)
    else:
        blocks = map_blocks(functools.partial(draw, Stream.PILOT), range(0, PILOT, statistic.size))
        pilot = np.ma.masked_invalid(np.concatenate(list(blocks), axis=-1)[..., :PILOT].astype(np.float64))
        centre, spread = (np.ma.filled(x, np.nan).astype(np.float32) for x in (pilot.mean(-1), pilot.std(-1)))
    return deviation, centre, np.where(spread > 1e-7, spread, np.float32(1))


def _count(
    draw: Callable[[Stream, int], jax.Array],
    size: int,
    limits: tuple[jax.Array, ...],
    group_of: np.ndarray,
    at: np.ndarray,
    null: np.ndarray | None,
    null_max: np.ndarray,
) -> np.ndarray:
    """Runs all draws for the entries `at`, fills their nulls, and counts the draws that reach the observed values."""

    def block(span: slice) -> np.ndarray:
        count = span.stop - span.start
        counts, maxima, values = _tally(draw(Stream.TEST, span.start), count, *limits, group_of, null is not None)
        null_max[at, :, span] = np.asarray(maxima)[..., :count]
        if null is not None:
            null[at, :, span] = np.asarray(values)[..., :count]
        return np.asarray(counts)

    return functools.reduce(np.add, map_blocks(block, spans(null_max.shape[-1], size)))


@functools.partial(jax.jit, static_argnums=8)
def _tally(
    values: jax.Array,
    count: int,
    least: jax.Array,
    centre: jax.Array,
    spread: jax.Array,
    offset: jax.Array,
    members: jax.Array,
    group_of: jax.Array,
    keep_null: bool,
) -> tuple[jax.Array, jax.Array, jax.Array | None]:
    def standardised(x: jax.Array) -> jax.Array:
        z = (x - centre[..., None]) / spread[..., None]
        return jnp.where(jnp.isnan(z) | jnp.isnan(least)[..., None], -jnp.inf, z)

    z = standardised(values)
    maxima = z.max(axis=1, keepdims=True) if len(members) == 1 else z[:, members].max(axis=2)
    own_group = maxima if len(members) == 1 else maxima[:, group_of]
    wanted = jnp.arange(values.shape[-1]) < count
    # A draw without a score (a category model left constant by the gaps) counts against the model.
    reached = ~(values < least[..., None]), own_group >= standardised(least[..., None])
    counts = jnp.stack([(hits & wanted).astype(jnp.float32).sum(axis=-1) for hits in reached]).astype(jnp.int32)
    return counts, maxima, values + offset[..., None] if keep_null else None
