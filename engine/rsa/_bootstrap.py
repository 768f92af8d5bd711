"""Bootstrap samples of the models' scores, over subjects, conditions or both."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from .._arrays import local, take
from .._blocks import block_size, map_blocks, spans, streams
from .._kernels import kernel
from ._ceiling import check_pooling, group_of, mean_bounds
from ._compare import checked, cost_of, has_data, prepared, scores, usable_pairs
from ._draws import Stream, check_draws, samples
from ._gaps import design_blocks, designs
from ._intervals import Interval, corrected, difference_variances, interval
from ._methods import Method, control_basis, prepare
from ._pairs import condition_count, pair_indices, relabelled
from ._weighted import Rows, as_rows, blocks_at_once, is_weighable, lanes_for, standardise, values_of, weighted_scores

FACTORS = {"both": ("both", "subjects", "conditions"), "subjects": ("subjects",), "conditions": ("conditions",)}


class Bootstrap(NamedTuple):
    """The result of `bootstrap`. Intervals are 95%: the estimate plus or minus t x se.

    Attributes:
        estimate: `[..., m]`, the mean score over subjects.
        se: `[..., m]`.
        low: `[..., m]`.
        high: `[..., m]`.
        df: `[...]`, one less than the smallest resampled factor.
        samples: `[..., draws, m]`, NaN where a draw is undefined. Over both factors they spread wider than `se`.
        dropped: `[..., m]`, the number of undefined draws.
        difference: `[..., m, m]`, the row's model less the column's.
        to_ceiling: `[..., m]`, the lower noise ceiling less the model; `None` unless asked for.
    """

    estimate: np.ndarray
    se: np.ndarray
    low: np.ndarray
    high: np.ndarray
    df: np.ndarray
    samples: np.ndarray
    dropped: np.ndarray
    difference: Interval
    to_ceiling: Interval | None


def bootstrap(
    rdms: Float[ArrayLike, "*batch m pairs"],
    brain: Float[ArrayLike, "*batch subjects pairs"],
    *,
    n: int = 1_000,
    seed: int = 0,
    start: int = 0,
    over: str = "both",
    ceiling: bool = False,
    pooling: str = "rank",
    method: str = "spearman",
    control: Float[ArrayLike, "*batch controls pairs"] | None = None,
    precision: str = "exact",
) -> Bootstrap:
    """Intervals for each model's mean score, for differences between models, and for the distance to the ceiling.

    A condition drawn twice is not compared with itself. Over both factors, the variance is the corrected one of
    Schütt et al. (2023). With one subject only conditions are resampled, and `over="subjects"` gives NaN.

    Args:
        n: The number of draws: `start` to `start + n - 1`.
        over: `subjects`, `conditions` or `both`: what the intervals generalise to.
        ceiling: Whether to compute the noise ceiling in every draw, for `to_ceiling`. It is the costly part.
        pooling: As in `noise_ceiling`.
        method: As in `compare`.
        control: As in `compare`.
    """
    how, entries = checked(method, precision, rdms=rdms, brain=brain, control=control)
    check_pooling(pooling)
    check_draws(n, seed, start)
    if over not in FACTORS:
        raise ValueError(f"unknown over {over!r}; choose from {', '.join(FACTORS)}")
    models, pairs = entries.arrays[0].shape[-2:]
    rows = models + ceiling  # the ceiling is one more model
    estimate, variance = np.empty((2, entries.count, rows))
    between = np.empty((entries.count, rows, rows))
    df: np.ndarray = np.empty(entries.count, int)
    drawn = np.empty((entries.count, n, models), np.float32)

    def entry(block: tuple[np.ndarray, list]) -> None:
        (at,), (a, b, c) = block
        b = b[:, has_data(b)[0]] if has_data(b).any() else b
        sizes = {"subjects": b.shape[1], "conditions": condition_count(b.shape[2])}
        factors = FACTORS["conditions" if over == "both" and b.shape[1] == 1 else over]
        sampler = _Sampler(a, b, c, how, precision, seed, start, n)
        estimate[at, :models], draws = sampler.models(factors)
        drawn[at] = draws[0].T
        if ceiling:
            estimate[at, models], lower = sampler.ceiling(factors, pooling)
            draws = np.concatenate([draws, lower], axis=1)
        own, pairwise = difference_variances(draws)
        variance[at], between[at] = corrected(own, factors, sizes), corrected(pairwise, factors, sizes)
        df[at] = min(sizes[factor] for factor in factors if factor in sizes) - 1

    blocks = (block for design in designs(entries) for block in design_blocks(entries, design, 2.0**40))
    for _ in map_blocks(entry, blocks, at_once=blocks_at_once(pairs)):
        pass
    estimate, variance, between, df, drawn = (
        x.reshape(entries.shape + x.shape[1:]) for x in (estimate, variance, between, df, drawn)
    )
    differences = interval(estimate[..., :, None] - estimate[..., None, :], between, df[..., None, None])
    return Bootstrap(
        *interval(estimate[..., :models], variance[..., :models], df[..., None]),
        df=df[()],
        samples=drawn,
        dropped=np.isnan(drawn).sum(axis=-2),
        difference=Interval(*(x[..., :models, :models] for x in differences)),
        to_ceiling=Interval(*(x[..., models, :models] for x in differences)) if ceiling else None,
    )


class _Sampler(NamedTuple):
    """The draws of one batch entry. Results are `[factors, rows, draws]`."""

    rdms: np.ndarray
    brain: np.ndarray
    control: np.ndarray | None
    method: Method
    precision: str
    seed: int
    start: int
    n: int

    def models(self, factors: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        r = np.asarray(self._scores(self.rdms, self.brain, self.control))[0].astype(np.float64)
        draws = {}
        if "subjects" in factors:
            draws["subjects"] = r @ self._counts(Stream.SUBJECTS, 0, self.n).T / r.shape[1]
        if "conditions" in factors:
            draws["both"], draws["conditions"] = self._by_weights() if is_weighable(self.method) else self._rebuilt()
        return r.mean(axis=1), np.stack([draws[factor] for factor in factors], dtype=np.float32)

    def ceiling(self, factors: tuple[str, ...], pooling: str) -> tuple[float, np.ndarray]:
        _, subjects, pairs = self.brain.shape
        size = block_size(2 * cost_of(subjects + 1, pairs, self.method), self.n)
        once = np.ones((size, subjects), np.int32)
        whole = group_of(np.repeat(self.brain, size, axis=0), self.control, self.method, pooling)

        def lower(first: int) -> np.ndarray:
            counts, resampled = self._counts(Stream.SUBJECTS, first, size), whole
            if "conditions" in factors:
                brain, control = self._resampled(first, size, self.brain, self.control)
                resampled = group_of(brain, control, self.method, pooling)
            cases = {"both": (resampled, counts), "subjects": (whole, counts), "conditions": (resampled, once)}
            return np.stack([local(mean_bounds(*cases[factor], self.precision))[:1] for factor in factors])

        observed = local(mean_bounds(whole, once, self.precision))[0, 0] if subjects > 1 else np.nan
        return observed, self._in_blocks(lower, size)

    def _by_weights(self) -> np.ndarray:
        """A sample of conditions only weights the pairs, so each RDM is sorted once for all draws."""
        usable = usable_pairs(self.brain, self.control)
        mask = None if usable is None else usable[0, 0]
        rows = [None if x is None else as_rows(x[0], mask, self.method) for x in (self.rdms, self.brain, self.control)]
        pairs = self.brain.shape[2]
        cells, lanes = jax.device_put(pair_indices(condition_count(pairs))), lanes_for(pairs, self.n)
        # A program's scratch memory is allocated anew for each call, so a call does several rounds of draws.
        rounds = min(8, -(-self.n // (lanes * streams())))

        def block(first: int) -> jax.Array:
            counts = [
                self._counts(stream, first, rounds * lanes).reshape(rounds, lanes, -1).mT
                for stream in (Stream.CONDITIONS, Stream.SUBJECTS)
            ]
            return _weighted_rounds(self.method, counts, *rows, mask, cells)

        return self._in_blocks(block, rounds * lanes)

    def _rebuilt(self) -> np.ndarray:
        """Each sample's RDMs are built and scored afresh."""
        rows = self.rdms.shape[1] + self.brain.shape[1]
        size = block_size(cost_of(rows, self.brain.shape[2], self.method), self.n)

        def block(first: int) -> np.ndarray:
            r = np.asarray(self._scores(*self._resampled(first, size, self.rdms, self.brain, self.control)))
            counts = self._counts(Stream.SUBJECTS, first, size)[:, None]
            return np.stack([np.where(counts > 0, r * counts, 0).mean(axis=-1).T, r.mean(axis=-1).T])

        return self._in_blocks(block, size)

    def _scores(self, rdms: np.ndarray, brain: np.ndarray, control: np.ndarray | None) -> jax.Array:
        usable = usable_pairs(brain, control)
        a, b = prepare(rdms, usable, self.method), prepare(brain, usable, self.method)
        return scores(a, b, usable, prepared(control, usable, self.method), self.method, self.precision)

    def _resampled(self, first: int, size: int, *rdms: np.ndarray | None) -> list:
        """`[draws, rows, pairs]`, NaN where a condition meets its own copy, and throughout a draw of under three."""
        conditions = condition_count(self.brain.shape[2])
        picks = samples(Stream.CONDITIONS, self.seed, self.start + first, size, conditions)
        few = (self._counts(Stream.CONDITIONS, first, size) > 0).sum(axis=1, keepdims=True) < 3
        gone = np.equal(*picks.T[pair_indices(conditions)]).T | few
        return [None if x is None else np.where(gone[:, None], np.nan, relabelled(x[0], picks)) for x in rdms]

    def _counts(self, stream: Stream, first: int, size: int) -> np.ndarray:
        """`[draws, items]`: how often each subject or condition is drawn."""
        items = self.brain.shape[1] if stream is Stream.SUBJECTS else condition_count(self.brain.shape[2])
        picks = samples(stream, self.seed, self.start + first, size, items) + items * np.arange(size)[:, None]
        return np.bincount(picks.ravel(), minlength=size * items).reshape(size, items).astype(np.int32)

    def _in_blocks(self, block: Callable[[int], np.ndarray | jax.Array], size: int) -> np.ndarray:
        at_once = blocks_at_once(self.brain.shape[2])
        parts = map_blocks(lambda span: np.asarray(block(span.start)), spans(self.n, size), at_once=at_once)
        return np.concatenate(list(parts), axis=-1)[..., : self.n]


@kernel(0)
def _weighted_rounds(method: Method, counts: list[jax.Array], *data: Any) -> jax.Array:
    r = jax.lax.map(lambda each: _weighted_draws(method, each[0], each[1], *data), counts)
    return jnp.moveaxis(r, 0, 2).reshape(*r.shape[1:3], -1)


def _weighted_draws(
    method: Method,
    condition_counts: jax.Array,
    subject_counts: jax.Array,
    models: Rows,
    subjects: Rows,
    controls: Rows | None,
    usable: jax.Array | None,
    cells: jax.Array,
) -> jax.Array:
    """`[2, models, draws]`: with subjects resampled too, and with conditions alone."""
    weights = (take(condition_counts, cells[0]) * take(condition_counts, cells[1])).astype(jnp.float32)
    weights = weights if usable is None else weights * usable[:, None]
    known = [] if controls is None else list(jax.lax.map(lambda row: values_of(row, weights), controls))
    basis = control_basis(known, weights, method, axis=0)

    def add(totals: list[jax.Array], subject: tuple[Rows, jax.Array]) -> tuple[list[jax.Array], None]:
        row, count = subject
        weighted = standardise(row, weights, basis, method).weighted
        return [totals[0] + jnp.where(count > 0, count * weighted, 0), totals[1] + weighted], None

    totals, _ = jax.lax.scan(add, [jnp.zeros_like(weights)] * 2, (subjects, subject_counts.astype(jnp.float32)))
    r = weighted_scores(models, weights, totals, basis, method) / len(subject_counts)
    return jnp.where((condition_counts > 0).sum(axis=0) < 3, jnp.nan, r)
