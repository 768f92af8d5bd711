"""Noise ceilings (Nili et al. 2014): how well the group predicts each of its subjects."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from .._arrays import Array, local, namespace, take
from .._blocks import eagerly
from ._compare import checked, cost_of, has_data, prepared, scores, usable_pairs
from ._methods import METHODS, Method, control_basis, embed, prepare, rows_of
from ._ranks import sort_integers, starts_of_ties, tie_bounds

POOLINGS = ("rank", "raw")


class NoiseCeiling(NamedTuple):
    """Each subject against the pool of the others (`lower`) and of all (`upper`); both `[..., subjects]`."""

    lower: jax.Array
    upper: jax.Array


class Group(NamedTuple):
    """Subjects ready to be pooled. Arrays are `[entries, rows, pairs]`, with zeros for a subject without data.

    Attributes:
        values: What is scored.
        pooled: What is averaged, if that is not `values`.
        usable: The pairs that count, or `None` for all.
        control: The prepared controls.
        method: How they are scored.
    """

    values: Array
    pooled: Array | None
    usable: Array | None
    control: Array | None
    method: Method


def noise_ceiling(
    brain: Float[ArrayLike, "*batch subjects pairs"],
    *,
    pooling: str = "rank",
    method: str = "spearman",
    control: Float[ArrayLike, "*batch controls pairs"] | None = None,
    precision: str = "exact",
) -> NoiseCeiling:
    """Bounds on the score that the true model could reach. With fewer than two subjects both are NaN.

    Args:
        pooling: `rank` first puts subjects on one scale: ranks for a rank method, z-scores for Pearson, unit length
            for the cosines. `raw` averages the distances as they are.
        method: As in `compare`.
        control: As in `compare`. What the controls leave of each subject is pooled, and scored by Pearson.
    """
    how, entries = checked(method, precision, brain=brain, control=control)
    check_pooling(pooling)

    def block(brain: Array, control: Array | None) -> tuple[Array, Array]:
        return bounds(group_of(brain, control, how, pooling), has_data(brain), precision)

    with eagerly(*entries.arrays):
        return NoiseCeiling(*entries.map(block, cost_of(*entries.arrays[0].shape[-2:], how)))


def check_pooling(pooling: str) -> None:
    if pooling not in POOLINGS:
        raise ValueError(f"unknown pooling {pooling!r}; choose from {', '.join(POOLINGS)}")


def group_of(brain: Array, control: Array | None, method: Method, pooling: str) -> Group:
    usable = usable_pairs(brain, control)
    values, controls = prepare(brain, usable, method), prepared(control, usable, method)
    xp = namespace(values)
    pooled = None
    if pooling == "raw":
        pooled = xp.nan_to_num(brain if usable is None else xp.where(usable, brain, 0)).astype(float)
    if control is not None:
        if pooled is not None and method.ranked:
            pooled = xp.nan_to_num(values)
        values, method = local(_residuals(values, usable, controls, method)), METHODS["pearson"]
    values = xp.nan_to_num(values)
    if pooled is None and not method.ranked and not (method.centred and control is not None):
        lengths = xp.sqrt((values**2).sum(axis=-1, keepdims=True))
        values = values / xp.where(lengths > 0, lengths, 1)
    return Group(values, pooled, usable, controls, method)


def bounds(group: Group, counts: Array, precision: str) -> tuple[Array, Array]:
    """`[entries, subjects]` twice. `counts` say how often each subject is in the group; all its copies are left out."""
    values, usable, method = group.values, group.usable, group.method
    xp = namespace(values, counts)
    entries, subjects, pairs = values.shape
    if group.pooled is None:  # sums of ranks must be exact, or ties would break
        parts = (values.astype(float) if method.ranked else values) * counts[..., None].astype(np.float32)
        everyone = parts.sum(axis=1, keepdims=True)
        others = everyone - parts
    else:  # subtracting a subject from the total would leave its rounding behind, and break the others' ties
        parts = xp.pad(group.pooled * counts[..., None], ((0, 0), (1, 1), (0, 0)))
        before, after = xp.cumsum(parts, axis=1), xp.cumsum(parts[:, ::-1], axis=1)[:, ::-1]
        others, everyone = before[:, :-2] + after[:, 2:], before[:, -1:]
    # Unless it is raw, the pool of squared distances is already squared.
    again = method._replace(squared=method.squared and group.pooled is not None)
    others, everyone = prepare(others, usable, again), prepare(everyone, usable, again)

    def each(x: Array | None) -> Array | None:
        """One entry for each subject, so that it meets only its own pool."""
        return x if x is None or len(x) == 1 else xp.repeat(x, subjects, axis=0)

    own = values.reshape(-1, 1, pairs)
    lower = scores(own, others.reshape(-1, 1, pairs), each(usable), each(group.control), method, precision)
    upper = scores(values, everyone, usable, group.control, method, precision)
    defined = (counts > 0) & ((counts > 0).sum(axis=-1, keepdims=True) > 1)
    return tuple(xp.where(defined, local(x).reshape(entries, subjects), np.nan) for x in (lower, upper))


def mean_bounds(group: Group, counts: Array, precision: str) -> Array:
    """`[2, entries]`: the lower and the upper bound, averaged over subjects. Resampling calls this for every block."""
    _, subjects, pairs = group.values.shape
    limit = 2 * subjects * pairs + 2
    if not group.method.ranked or group.method.concordance or group.pooled is not None or limit >= 2**31:
        group = Group(*(None if x is None else local(x) for x in group[:-1]), group.method)
        both = namespace(group.values).stack(bounds(group, counts, precision))
        return namespace(both).where(counts > 0, both * counts, 0).sum(axis=-1) / counts.sum(axis=-1).clip(1)
    keys = _pooled_ranks(group.values, counts, group.usable)
    keys, order = sort_integers(keys, np.arange(pairs, dtype=np.int32), limit, pairs)
    return _in_sorted_order(keys, order, group.values, counts, group.usable, group.method)


@functools.partial(jax.jit, static_argnums=3)
def _residuals(values: jax.Array, usable: jax.Array | None, control: jax.Array, method: Method) -> jax.Array:
    return embed(values, usable, control_basis(rows_of(control), usable, method), method).weighted


@jax.jit
def _pooled_ranks(ranks: jax.Array, counts: jax.Array, usable: jax.Array | None) -> jax.Array:
    """`[entries, subjects + 1, pairs]`: each subject's others, then everyone, as integers that are not negative."""
    _, subjects, pairs = ranks.shape
    parts = jnp.pad(ranks.astype(jnp.int32) * counts[..., None].astype(jnp.int32), ((0, 0), (0, 1), (0, 0)))
    keys = parts.sum(axis=1, keepdims=True) - parts + subjects * pairs
    return keys if usable is None else jnp.where(usable, keys, 2 * subjects * pairs + 1)


@functools.partial(jax.jit, static_argnums=5)
def _in_sorted_order(
    keys: jax.Array, order: jax.Array, ranks: jax.Array, counts: jax.Array, usable: jax.Array | None, method: Method
) -> jax.Array:
    """A correlation does not mind the order of the pairs, so the pools' ranks are never put back."""
    counts = counts.astype(jnp.float32)
    subjects = jnp.where(counts[..., None] > 0, embed(ranks, usable, [], method).weighted, 0)
    share = counts / counts.sum(axis=1, keepdims=True)
    partners = jnp.concatenate([subjects, (subjects * share[..., None]).sum(axis=1, keepdims=True)], axis=1)
    used = keys.shape[-1] if usable is None else usable.sum(axis=-1, keepdims=True)
    below, through = tie_bounds(starts_of_ties(keys))
    first = None if usable is None else jnp.arange(keys.shape[-1]) < used
    pools = embed((below + through - used).astype(jnp.float32), first, [], method).weighted
    r = (pools * jax.vmap(jax.vmap(take))(partners, order)).sum(axis=-1)
    both = jnp.stack([jnp.where(counts > 0, r[:, :-1] * share, 0).sum(axis=1), r[:, -1]])
    return jnp.where((counts > 0).sum(axis=1) > 1, both, jnp.nan)
