"""Representational dissimilarity matrices, from Gram matrices summed over blocks of units."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from .._arrays import Array, Entries, local, namespace, real
from .._blocks import aligned, block_size, eagerly, is_traced, map_blocks, spans
from .._kernels import kernel
from .._precision import factor_type, product
from ._metrics import METRICS, Metric
from ._noise import noise_covariance, whitener
from ._pairs import pair_indices
from ._trials import Trials, condition_codes, label_codes, trials_of

# A squared distance below this share of the two squared norms is what rounding leaves of identical patterns.
RESOLUTION = 2.5e-7
TILE = 256


class _Recipe(NamedTuple):
    metric: Metric
    centre: bool
    unit_length: bool
    precision: str


def rdm(
    patterns: Float[ArrayLike, "*batch conditions units"],
    *,
    metric: str = "euclidean",
    zscore: bool = False,
    conditions: Any = None,
    runs: Any = None,
    noise: Float[ArrayLike, "*batch units units"] | None = None,
    precision: str = "exact",
) -> Float[jax.Array, "*batch pairs"]:
    """The distance between each pair of conditions, in the order of SciPy's `pdist`.

    Args:
        metric: `euclidean`, `correlation`, `cosine` or `mahalanobis`, as in SciPy; `crossnobis` or `poisson`, which are
            squared distances per unit, as in rsatoolbox.
        zscore: Whether to z-score each pattern across its units first.
        conditions: A label for each row, if rows are trials. Repeats are averaged; the RDM has the labels sorted.
        runs: A label for each row, which `crossnobis` needs. Without `conditions`, row k of each run is condition k.
        noise: The covariance of the units (not its inverse), as from `noise_covariance`. Without it, `mahalanobis`
            estimates it from repeated trials, and `crossnobis` takes the identity.

    Raises:
        ValueError: If concrete input has no RDM: NaN, or a constant pattern that would have to be scaled.
    """
    factor_type(precision)
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
    how = METRICS[metric]
    recipe = _Recipe(how, how.centre or zscore, how.unit_length or zscore, precision)
    patterns = real(patterns, "patterns", "conditions units")
    rows, units = patterns.shape[-2:]
    codes, trials = _design(conditions, runs, rows, how)
    count = rows if trials is None else len(trials.rows)
    if count < 2:
        raise ValueError(
            f"patterns must be [..., conditions, units], with two conditions; found {list(patterns.shape)}"
        )
    if how.sides and zscore:
        raise ValueError(f"the {metric} distance takes counts or rates, which cannot be z-scored")
    if noise is not None and how.noise == "never":
        raise ValueError(f"the {metric} distance takes no noise covariance")
    if noise is None and how.noise == "always" and (codes is None or zscore):
        raise ValueError(f"the {metric} distance needs `noise`, or repeated trials (not z-scored) to estimate it from")
    if noise is not None and np.shape(noise := real(noise, "noise", "units units"))[-2:] != (units, units):
        raise ValueError(f"noise must be [..., {units}, {units}]; found {list(np.shape(noise))}")

    cells = pair_indices(count)
    entries = Entries(patterns=patterns, noise=noise)
    # Small jobs are padded to a few widths, so that a loop over regions does not compile for each.
    padded = patterns.size <= 2**22 and how.noise == "never"

    def block(patterns: Array, noise: Array | None) -> list[jax.Array]:
        if noise is None and how.noise == "always":
            noise = noise_covariance(patterns, conditions=codes, precision=precision)
        return [_distances(patterns, trials, None if noise is None else whitener(noise), cells, recipe, padded)]

    with eagerly(*entries.arrays):
        (distances,) = entries.map(block, max(rows * units, count**2, 0 if how.noise != "always" else units**2))
        if not entries.traced and not namespace(local(distances)).isfinite(local(distances).max()):
            raise ValueError(_why_undefined(np.asarray(patterns), recipe, metric))
    return distances


def _design(conditions: Any, runs: Any, rows: int, metric: Metric) -> tuple[np.ndarray | None, Trials | None]:
    if metric.cross_validated and runs is None:
        raise ValueError("a cross-validated distance needs `runs`, a label for each row")
    if conditions is None and runs is None:
        return None, None
    codes = condition_codes(conditions, runs, rows)
    trials = trials_of(codes, label_codes(runs, "runs", rows) if metric.cross_validated else np.zeros_like(codes))
    if metric.cross_validated and (alone := np.flatnonzero(trials.real.any(axis=-1).sum(axis=-1) < 2)).size:
        raise ValueError(
            f"condition {alone[0]} (from 0, in sorted order) is in one run only; cross-validation needs two"
        )
    return codes, trials


def _distances(
    patterns: Array, trials: Trials | None, white: jax.Array | None, cells: np.ndarray, recipe: _Recipe, padded: bool
) -> jax.Array:
    entries, rows, units = patterns.shape
    traced = is_traced(patterns, white)
    width = max(block_size(entries * rows), 2048)
    if traced or white is not None or units <= width:
        width = _bucket(units) if padded and not traced else units
    columns = spans(units, width)
    only = _unit_block(patterns, columns[0], width) if len(columns) == 1 else None

    def over_units(program: Any, *arguments: Any) -> Any:
        def work(span: slice) -> Any:
            x = _unit_block(patterns, span, width) if only is None else only
            return program(x, np.float32(span.stop - span.start), trials, *arguments, recipe)

        return map_blocks(work, columns)

    scaling = None
    if recipe.unit_length:
        sizes = np.array([span.stop - span.start for span in columns], np.float32)
        moments = [local(part) for part in over_units(_moments)]
        scaling = _scaling(namespace(*moments).stack(moments), sizes, recipe.centre)
    gram = _summed(over_units(_gram, scaling, white))
    return _condense(gram, np.float32(units), cells, recipe.metric)


def _bucket(units: int) -> int:
    step = 2 ** max(5, math.floor(math.log2(units)) - 1)
    return -(-units // step) * step


def _unit_block(patterns: Array, span: slice, width: int) -> jax.Array:
    if namespace(patterns) is jnp:
        return jnp.pad(patterns[..., span].astype(jnp.float32), ((0, 0), (0, 0), (0, width - span.stop + span.start)))
    block = aligned((*patterns.shape[:2], width))
    block[..., : span.stop - span.start], block[..., span.stop - span.start :] = patterns[..., span], 0
    return jax.device_put(block)


def _summed(parts: Any) -> Any:
    """Adds in pairs, so that rounding grows with the logarithm of the number of blocks."""
    pending: list[tuple[int, Any]] = []
    for part in parts:
        level = 0
        while pending and pending[-1][0] == level:
            level, part = level + 1, _add(pending.pop()[1], part)
        pending.append((level, part))
    return functools.reduce(_add, (part for _, part in reversed(pending)))


@jax.jit
def _add(a: Any, b: Any) -> Any:
    return jax.tree.map(jnp.add, a, b)


def _averaged(x: jax.Array, trials: Trials | None, metric: Metric) -> jax.Array:
    if trials is None or metric.cross_validated:
        return x
    return trials.sums(x)[:, :, 0] / trials.counts()


@kernel(3)
def _moments(x: jax.Array, units: jax.Array, trials: Trials | None, recipe: _Recipe) -> jax.Array:
    """Each pattern's mean and variance over a block's first `units` columns. A constant one gets exactly 0."""
    x = _averaged(x, trials, recipe.metric)
    real = jnp.arange(x.shape[-1]) < units
    shifted = jnp.where(real, x - x[..., :1], 0)
    mean = shifted.sum(axis=-1, keepdims=True) / units
    variance = (jnp.where(real, shifted - mean, 0) ** 2).sum(axis=-1, keepdims=True) / units
    return jnp.stack([x[..., :1] + mean, variance])


def _scaling(moments: Array, sizes: np.ndarray, centre: bool) -> Array:
    """Each pattern's shift and scale, from the moments of its blocks."""
    xp = namespace(moments)
    means, variances = moments.swapaxes(0, 1).astype(float)
    share = (sizes / sizes.sum(dtype=float))[:, None, None, None]
    mean = means[0] + (share * (means - means[0])).sum(axis=0) if centre else xp.zeros_like(means[0])
    power = (share * (variances + (means - mean) ** 2)).sum(axis=0)
    return xp.stack([mean, xp.where(power > 0, power, np.nan) ** -0.5]).astype(np.float32)


@kernel(5)
def _gram(
    x: jax.Array,
    units: jax.Array,
    trials: Trials | None,
    scaling: jax.Array | None,
    white: jax.Array | None,
    recipe: _Recipe,
) -> list[list[jax.Array]]:
    """The tiles on and above the diagonal of a block's Gram matrix."""
    metric, precision = recipe.metric, recipe.precision
    x = _averaged(x, trials, metric)
    shift, scale = jnp.zeros((*x.shape[:2], 1), x.dtype), jnp.ones((*x.shape[:2], 1), x.dtype)
    if scaling is not None:
        shift, scale = scaling

    def centred(side: jax.Array) -> jax.Array:
        # The Gram trick cancels catastrophically on a shared baseline, such as that of raw BOLD. What is taken out
        # need only be near the mean pattern, so it comes from one product.
        total = product("ec,ecu->eu", scale[..., 0], side)[:, None] - (shift * scale).sum(axis=1, keepdims=True)
        side = jnp.where(jnp.arange(side.shape[-1]) < units, (side - shift) * scale - total / side.shape[1], 0)
        return side if white is None else product("...cu,...vu->...cv", side, white, precision)

    if metric.sides:
        left, right = map(centred, metric.sides(x))
        gram = product("ecu,edu->ecd", left, right, precision)
        return [[(gram + gram.mT) / 2]]
    x = centred(x)
    if metric.cross_validated and trials is not None:
        return [[_across_runs(x, trials, precision)]]
    tiles = [x[:, span] for span in spans(x.shape[1], max(TILE, -(-x.shape[1] // 8)))]
    return [[product("ecu,edu->ecd", a, b, precision) for b in tiles[at:]] for at, a in enumerate(tiles)]


def _across_runs(x: jax.Array, trials: Trials, precision: str) -> jax.Array:
    """The mean product of two conditions' trials from different runs: all products, less those within a run."""

    def across(sums: jax.Array, precision: str) -> jax.Array:
        total, by_run = sums.sum(axis=2), sums.reshape(*sums.shape[:2], -1)
        return product("ecu,edu->ecd", total, total, precision) - product("ecu,edu->ecd", by_run, by_run, precision)

    return across(trials.sums(x), precision) / across(trials.counts()[None, :, :, None], "exact")


@kernel(3)
def _condense(tiles: list[list[jax.Array]], units: jax.Array, cells: jax.Array, metric: Metric) -> jax.Array:
    size = sum(tile.shape[-1] for tile in tiles[0])
    rows = [jnp.concatenate(row, axis=-1) for row in tiles]
    gram = jnp.concatenate([jnp.pad(row, ((0, 0), (0, 0), (size - row.shape[-1], 0))) for row in rows], axis=1)
    gram = jax.lax.optimization_barrier(gram)
    norms = jnp.diagonal(gram, axis1=1, axis2=2)
    options: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    both = norms.at[:, cells[0]].get(**options) + norms.at[:, cells[1]].get(**options)
    squares = both - 2 * gram.at[:, cells[0], cells[1]].get(**options)
    if not metric.cross_validated:
        squares = jnp.where(squares < RESOLUTION * both, 0, squares)
    return metric.finish(squares, units)


def _why_undefined(patterns: np.ndarray, recipe: _Recipe, metric: str) -> str:
    def first(rows: np.ndarray) -> list[int]:
        return np.argwhere(rows)[0].tolist()

    low, high = patterns.min(axis=-1), patterns.max(axis=-1)
    if (broken := ~(np.isfinite(low) & np.isfinite(high))).any():
        return f"pattern {first(broken)} holds NaN or infinite values"
    if recipe.unit_length and (flat := (low == high) & (recipe.centre | (low == 0))).any():
        return f"pattern {first(flat)} is {'constant' if recipe.centre else 'zero'}, so it cannot be scaled"
    if recipe.metric.sides and (low < 0).any():
        return f"pattern {first(low < 0)} has negative values, which the {metric} distance cannot take"
    if recipe.metric.noise != "never":
        return "the noise covariance is not positive definite; noise_covariance gives one that is"
    return "a condition's mean pattern is constant, or the values are too large or too small for float32"
