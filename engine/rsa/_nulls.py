"""The mean score over subjects under a block of relabellings, by the fastest route that the method allows."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._arrays import Array, local, take
from .._blocks import block_size, on_cpu
from .._kernels import kernel
from .._precision import product
from ._compare import cost_of, has_data, prepared, scores
from ._draws import inverse
from ._methods import NOTHING_LEFT, Method, control_basis, embed, prepare, rows_of
from ._pairs import condition_count, pair_indices, relabelled, to_square
from ._weighted import Rows, as_rows, is_weighable, lanes_for, weighted_scores


class Null(NamedTuple):
    """A statistic for a block of entries.

    Attributes:
        draw: Relabellings `[draws, conditions]` to `[entries, models, draws]`, less `offset`.
        size: How many draws it takes at once.
        offset: A part that no relabelling changes, kept apart so that it costs no precision.
        spread: The standard deviation over all relabellings, where that is known and their mean is `offset`.
    """

    draw: Callable[[np.ndarray], Array]
    size: int
    offset: Array = 0.0
    spread: Array | None = None


def is_linear(method: Method, usable: np.ndarray | None) -> bool:
    return usable is None and not method.concordance


def null_of(
    rdms: np.ndarray,
    brain: np.ndarray,
    control: np.ndarray | None,
    usable: np.ndarray | None,
    method: Method,
    precision: str,
    draws: int,
) -> Null:
    """Arrays are `[entries, rows, pairs]`, with a single entry unless `is_linear`."""
    if is_linear(method, usable):
        return _linear(rdms, brain, control, method, precision, draws)
    if usable is not None and (np.isnan(rdms).any(axis=-1) & ~np.isnan(rdms[..., usable]).any(axis=-1)).any():
        raise ValueError("with scattered gaps in the brain RDMs, a permutation test needs model RDMs without gaps")
    if usable is not None and control is None and is_weighable(method):
        return _masked(rdms[0], brain, usable, method, draws)
    return _rescored(rdms[0], brain, control, usable, method, precision, draws)


def _linear(
    rdms: np.ndarray, brain: np.ndarray, control: np.ndarray | None, method: Method, precision: str, draws: int
) -> Null:
    """Subjects are averaged first; then a block of draws is one gather and one matrix product."""
    entries, (models, pairs) = max(len(x) for x in (rdms, brain, control) if x is not None), rdms.shape[1:]
    targets = entries * (1 if control is None else 1 + control.shape[1])
    shared = len(rdms) == 1 and (control is None or len(control) == 1)
    move_models = shared and models < targets
    moving = models if move_models else targets
    size = min(block_size(max(moving * min(pairs, 4096), 4 * models * targets), draws), 2048 if on_cpu() else draws)
    chunks = -(-pairs // block_size(moving * size / 2))
    a, b, c = prepare(rdms, None, method), prepare(brain, None, method), prepared(control, None, method)
    fixed, squares, cells, offset, spread = _lay_out(
        a, b, has_data(brain), c, pair_indices(condition_count(pairs)), method, move_models, chunks
    )

    def draw(orders: np.ndarray) -> jax.Array:
        orders = inverse(orders) if move_models else orders
        return _permuted(fixed, squares, cells, np.ascontiguousarray(orders.T), entries, move_models, precision)

    return Null(draw, size, offset, spread if control is None else None)


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def _lay_out(
    a: jax.Array,
    b: jax.Array,
    present: jax.Array,
    control: jax.Array | None,
    cells: jax.Array,
    method: Method,
    move_models: bool,
    chunks: int,
) -> tuple[jax.Array, ...]:
    basis = control_basis(rows_of(control), None, method)
    models = embed(a, None, basis, method).values
    target = _subject_mean(embed(b, None, basis, method).weighted, present)
    means = [x.mean(axis=-1, keepdims=True) for x in (models, target)]
    offset = (a.shape[-1] * means[0] * means[1])[..., 0]
    models, target = models - means[0], target - means[1]
    spread = _mantel_deviation(models, target)
    target = jnp.concatenate(jnp.broadcast_arrays(target, *(control.values for control in basis)), axis=1)
    target = jnp.broadcast_to(target, (len(offset), *target.shape[1:]))

    # [groups, rows, pairs]: one group if the models are shared, so that all entries go into one product.
    target = target.reshape(len(models), -1, target.shape[-1])
    moving, fixed = (models, target) if move_models else (target, models)
    squares = to_square(moving).reshape(*moving.shape[:2], -1).swapaxes(1, 2)

    def chunked(x: jax.Array) -> jax.Array:
        x = jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % chunks)])
        return jnp.moveaxis(x.reshape(*x.shape[:-1], chunks, -1), -2, 0)

    return chunked(fixed), squares, chunked(cells), offset, spread


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _permuted(
    fixed: jax.Array,
    squares: jax.Array,
    cells: jax.Array,
    orders: jax.Array,
    entries: int,
    move_models: bool,
    precision: str,
) -> jax.Array:
    conditions, draws = orders.shape
    index = orders.astype(jnp.uint32)

    def chunk(fixed: jax.Array, cells: jax.Array) -> jax.Array:
        at = take(index, cells[0]) * conditions + take(index, cells[1])
        moved = take(squares[0], at)[None] if len(squares) == 1 else jax.vmap(take, (0, None))(squares, at)
        return product("gfp,gpn->gfn", fixed, moved.reshape(*moved.shape[:2], -1), precision)

    if len(fixed) == 1:
        sums = chunk(fixed[0], cells[0])
    else:
        zero = jnp.zeros((*fixed.shape[1:3], draws * squares.shape[-1]), jnp.float32)
        sums = jax.lax.scan(lambda total, part: (total + chunk(*part), None), zero, (fixed, cells))[0]
    sums = sums.reshape(*sums.shape[:2], draws, -1)
    sums = sums.transpose(0, 1, 3, 2) if move_models else sums.transpose(0, 3, 1, 2)
    sums = sums.reshape(entries, -1, *sums.shape[2:])  # [entries, the target and the controls, models, draws]
    if sums.shape[1] == 1:
        return sums[:, 0]
    # The permuted residual is partialled again: the brain's side already is, so only the length changes.
    left = 1 - (sums[:, 1:] ** 2).sum(axis=1)
    return sums[:, 0] * jnp.where(left > NOTHING_LEFT, jax.lax.rsqrt(left), 0)


def _mantel_deviation(a: jax.Array, b: jax.Array) -> jax.Array:
    """The standard deviation of a . b over all relabellings, for centred RDMs (Mantel 1967).

    Effects of single conditions (n - 1 dimensions) and the rest (n (n - 3) / 2) are permuted within themselves.
    """
    n = condition_count(a.shape[-1])

    def energies(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        additive = (to_square(x).sum(axis=-1) ** 2).sum(axis=-1) / (n - 2)
        return additive, jnp.maximum((x**2).sum(axis=-1) - additive, 0)

    (a_additive, a_rest), (b_additive, b_rest) = energies(a), energies(b)
    return jnp.sqrt(a_additive * b_additive / (n - 1) + a_rest * b_rest / (n * (n - 3) / 2))


def _subject_mean(x: jax.Array, present: jax.Array) -> jax.Array:
    """`[entries, subjects, n]` to `[entries, 1, n]`."""
    return jnp.where(present[..., None], x, 0).sum(axis=1, keepdims=True) / present.sum(axis=1)[:, None, None]


def _masked(rdms: np.ndarray, brain: np.ndarray, usable: np.ndarray, method: Method, draws: int) -> Null:
    """The gaps move with the brain, and the models are ranked again by weights of 0 and 1, without sorting."""
    models, cells = as_rows(rdms, None, method), jax.device_put(pair_indices(condition_count(len(usable))))
    squares = _masked_target(prepare(brain, usable, method), has_data(brain), usable, method)
    return Null(lambda orders: _masked_scores(models, squares, cells, orders.T, method), lanes_for(len(usable), draws))


@functools.partial(jax.jit, static_argnums=3)
def _masked_target(b: jax.Array, present: jax.Array, usable: jax.Array, method: Method) -> jax.Array:
    target = _subject_mean(embed(b, usable, [], method).weighted, present)[0, 0]
    return to_square(jnp.stack([usable, target])).reshape(2, -1)


@kernel(4)
def _masked_scores(models: Rows, squares: jax.Array, cells: jax.Array, orders: jax.Array, method: Method) -> jax.Array:
    index = orders.astype(jnp.uint32)
    at = take(index, cells[0]) * len(orders) + take(index, cells[1])
    return weighted_scores(models, take(squares[0], at), [take(squares[1], at)], [], method)


def _rescored(
    rdms: np.ndarray,
    brain: np.ndarray,
    control: np.ndarray | None,
    usable: np.ndarray | None,
    method: Method,
    precision: str,
    draws: int,
) -> Null:
    """Each relabelled model is built and scored afresh."""
    mask = None if usable is None else usable[None, None]
    b, c = prepare(brain[:, has_data(brain)[0]], mask, method), prepared(control, mask, method)
    residuals = None
    if control is not None:
        # Only what the controls leave of a model is permuted (Freedman & Lane 1983).
        rdms = prepare(rdms, None, method).astype(np.float64)
        known = prepare(control[0], ~np.isnan(control[0]).any(axis=0), method).astype(np.float64)
        residuals = rdms - np.nan_to_num(rdms) @ np.linalg.pinv(known) @ known

    def draw(orders: np.ndarray) -> Array:
        moved = relabelled(rdms if residuals is None else residuals, inverse(orders))
        moved = moved if residuals is None else rdms + (moved - residuals)
        return local(scores(prepare(moved, mask, method), b, mask, c, method, precision)).mean(axis=-1).T[None]

    return Null(draw, block_size(cost_of(len(rdms), rdms.shape[1], method), draws))
