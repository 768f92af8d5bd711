"""How alike two sets of RDMs are."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from .._arrays import Array, Entries, namespace, real
from .._blocks import eagerly, is_traced
from .._precision import factor_type, product
from ._kendall import FEW_PAIRS, tau_a
from ._methods import Method, control_basis, embed, method_named, prepare, rows_of
from ._pairs import condition_count


def compare(
    rdms: Float[ArrayLike, "*batch m pairs"],
    brain: Float[ArrayLike, "*batch subjects pairs"],
    *,
    method: str = "spearman",
    control: Float[ArrayLike, "*batch controls pairs"] | None = None,
    precision: str = "exact",
) -> Float[jax.Array, "*batch m subjects"]:
    """The score of each model RDM against each subject's.

    A pair that is NaN in any subject or control is left out. The score is NaN for a subject without data, and for an
    RDM that is constant or lacks a pair that the brain has.

    Args:
        method: `spearman`, `pearson`, `cosine`, `tau_a`, `rho_a`, `whitened_cosine`, `whitened_pearson`, or `cka`,
            which takes Euclidean distances and gives the linear CKA of the patterns behind them.
        control: RDMs to partial out of both sides, for `spearman` and `pearson`.
    """
    how, entries = checked(method, precision, rdms=rdms, brain=brain, control=control)
    models, subjects, _ = entries.arrays
    with eagerly(*entries.arrays):
        # Models that all entries share are ranked once, unless the entries have different gaps.
        shared = entries.count > 1 and models.size == np.prod(models.shape[-2:])
        ready = prepare(models.reshape(1, *models.shape[-2:]), None, how) if shared else None

        def block(rdms: Array, brain: Array, control: Array | None) -> list[Array]:
            usable = usable_pairs(brain, control)
            a = ready if ready is not None and usable is None else prepare(rdms, usable, how)
            return [scores(a, prepare(brain, usable, how), usable, prepared(control, usable, how), how, precision)]

        rows = subjects.shape[-2] + (0 if shared else models.shape[-2])
        return entries.map(block, cost_of(rows, models.shape[-1], how))[0]


def checked(method: str, precision: str, **rdms: ArrayLike | None) -> tuple[Method, Entries]:
    """The arguments that every comparing function shares."""
    factor_type(precision)
    how = method_named(method, rdms["control"] is not None)
    rows = {"rdms": "models", "brain": "subjects", "control": "controls"}
    arrays = {name: real(x, name, f"{rows[name]} pairs") for name, x in rdms.items() if x is not None}
    if len({x.shape[-1] for x in arrays.values()}) > 1:
        found = ", ".join(f"{name} {list(x.shape)}" for name, x in arrays.items())
        raise ValueError(f"the RDMs must have the same pairs on their last axis; found {found}")
    condition_count(arrays["brain"].shape[-1])
    for name, x in arrays.items():
        if not is_traced(x):
            with eagerly():
                xp = namespace(x)
                # Extremes instead of isinf, which would allocate a mask of the whole batch.
                if x.dtype.kind == "f" and (xp.isinf(xp.nanmax(x, initial=0)) or xp.isinf(xp.nanmin(x, initial=0))):
                    raise ValueError(f"{name} holds infinite values")
    return how, Entries(**{name: arrays.get(name) for name in rdms})


def has_data(brain: Array) -> Array:
    """`[..., subjects]`."""
    return ~namespace(brain).isnan(brain).all(axis=-1)


def usable_pairs(brain: Array, control: Array | None) -> Array | None:
    """`[..., 1, pairs]`: the pairs that every control, and every subject with data, has. `None` if that is all."""
    xp = namespace(brain, control)
    usable = ~(xp.isnan(brain) & has_data(brain)[..., None]).any(axis=-2, keepdims=True)
    if control is not None:
        usable = usable & ~xp.isnan(control).any(axis=-2, keepdims=True)
    return None if not is_traced(usable) and usable.all() else usable


def prepared(control: Array | None, usable: Array | None, method: Method) -> Array | None:
    return None if control is None else prepare(control, usable, method)


def cost_of(rows: int, pairs: int, method: Method) -> int:
    """The values that comparing so many RDMs holds at once."""
    return rows * pairs * (pairs // 2 if method.concordance and pairs <= FEW_PAIRS else 1)


def scores(a: Array, b: Array, usable: Array | None, control: Array | None, method: Method, precision: str) -> Array:
    """Prepared `[entries, m, pairs]` and `[entries, s, pairs]` to `[entries, m, s]`."""
    if method.concordance:
        return tau_a(a, b, usable)
    return _inner_products(a, b, usable, control, method, precision)


@functools.partial(jax.jit, static_argnums=(4, 5))
def _inner_products(
    a: jax.Array, b: jax.Array, usable: jax.Array | None, control: jax.Array | None, method: Method, precision: str
) -> jax.Array:
    basis = control_basis(rows_of(control), usable, method)
    left, right = embed(a, usable, basis, method), embed(b, usable, basis, method)
    return jnp.clip(product("...mp,...sp->...ms", left.values, right.weighted, precision), -1, 1)
