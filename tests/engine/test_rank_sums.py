"""The one-pass route of a CPU against the general one, which accelerators and long RDMs take, and against SciPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import rankdata, spearmanr

from tests import oracles
from ventrax import engine
from ventrax.engine.rsa._draws import Stream, samples, shuffles


@pytest.mark.parametrize("method", ["spearman", "rho_a"])
def test_both_routes_agree(monkeypatch, method):
    rdms, brain = oracles.study(conditions=50, ties=True)

    def results():
        boot = engine.bootstrap(rdms, brain, n=8, ceiling=True, method=method)
        return boot.samples, boot.to_ceiling.se, engine.permuted_ceiling(brain, n=8, method=method)[:2]

    one_pass = results()
    monkeypatch.setattr("ventrax.engine.rsa._rank_sums.LONGEST", 0)
    jax.clear_caches()
    general = results()
    jax.clear_caches()
    for found, expected in zip(one_pass, general, strict=True):
        assert_allclose(found, expected, atol=3e-6)


def ceiling(brain):
    ranks = rankdata(brain, axis=1)
    return np.mean([[spearmanr(x, ranks.sum(axis=0) - k * x).statistic for k in (1, 0)] for x in ranks], axis=0)


def test_long_rdms_with_large_ties_keep_their_accuracy():
    rdms, brain = oracles.study(models=2, subjects=3, conditions=500, noise=0.3)
    rdms[0] = rdms[0] > np.median(rdms[0])
    labels = samples(Stream.CONDITIONS, 0, 0, 1, 500)[0]
    drawn = np.array([oracles.relabel(x, labels) for x in (*rdms, *brain)])
    expected = spearmanr(drawn[:, ~np.isnan(drawn[0])], axis=1).statistic[:2, 2:].mean(axis=1)
    assert_allclose(engine.bootstrap(rdms, brain, n=1, over="conditions").samples[0], expected, atol=1e-5)

    moved = np.array(
        [oracles.relabel(*pair) for pair in zip(brain, shuffles(Stream.CEILING, 0, 0, 3, 500), strict=True)]
    )
    null = engine.permuted_ceiling(brain, n=1)
    for found, data in (((null.lower, null.upper), brain), (np.ravel(null[:2]), moved)):
        assert_allclose(found, ceiling(data), atol=1e-5)


@pytest.mark.parametrize("gaps", [False, True])
def test_resampling_does_not_depend_on_64_bit_mode(gaps):
    rdms, brain = oracles.study(conditions=12, ties=True)
    brain[0, 3] = np.nan if gaps else brain[0, 3]

    def results():
        boot = engine.bootstrap(rdms, brain, n=8, ceiling=True)
        nulls = engine.permuted_ceiling(brain, n=8).null_lower, engine.permutation_test(rdms, brain, n=8).null
        return boot.samples, boot.to_ceiling.se, *nulls

    usual = results()
    with jax.enable_x64():
        wide = results()
    for found, expected in zip(wide, usual, strict=True):
        assert_allclose(found, expected, atol=3e-6)
