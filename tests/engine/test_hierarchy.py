import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist

from ventrax import engine


def test_the_loso_layer_is_chosen_without_the_subject():
    scores = np.array([[0.9, 0.1, 0.1, np.nan], [0.0, 0.2, 0.3, np.nan], [np.nan] * 4])
    own, group, loso = engine.best_layers(scores)
    assert (own.tolist(), group.tolist(), loso.tolist()) == ([0, 1, 1, -1], [0, 0, 0, -1], [1, 0, 0, -1])
    assert engine.best_layers(scores[:, :1]).loso.tolist() == [-1]


def test_correspondence_matches_scipy(rng):
    best = np.array([[0, 1, 2, 3], [2, 2, 2, 2], [3, 0, 1, 1], [0, 0, 4, 2], [1, -1, 2, 5], [0, -1, -1, 3]]).T
    found = engine.correspondence(best)
    rho = [1, 0, *(stats.spearmanr(row, range(4)).statistic for row in best.T[2:4]), 1]
    assert_allclose(found.rho, [*rho, np.nan])
    z = np.arctanh(np.clip(rho, -0.99, 0.99))
    test = stats.ttest_1samp(z, 0, alternative="greater")
    assert_allclose([found.mean, found.t, found.p], [np.tanh(z.mean()), test.statistic, test.pvalue])
    flips = np.array(list(itertools.product([1, -1], repeat=5)))
    assert found.p_signs == (flips @ z >= z.sum() - 1e-12).mean()


def test_many_subjects_get_sampled_sign_flips():
    best = np.array([[0, 1, 2]] * 30 + [[2, 1, 0]] * 20).T
    assert_allclose(engine.correspondence(best).p_signs, stats.binom.sf(29, 50, 0.5), atol=0.003)


def test_two_regions_are_no_hierarchy():
    with pytest.raises(ValueError, match="three regions"):
        engine.correspondence([[0, 0], [1, 1]])


def test_explained_variance_matches_scipy_and_keeps_the_sign():
    r = np.array([-0.3, -0.2, 0.1, -0.15])
    found = engine.explained_variance(r, 0.4)
    share = np.sign(r) * (r / 0.4) ** 2
    assert_allclose([found.explained, found.subject_mean], [-((r.mean() / 0.4) ** 2), share.mean()])
    assert_allclose(found.p_below_one, stats.ttest_1samp(share, 1, alternative="less").pvalue)
    assert_allclose(found.p_below_lower, stats.ttest_1samp(np.arctanh(r), np.arctanh(0.4), alternative="less").pvalue)
    assert_allclose(found.p_above_zero, stats.ttest_1samp(np.arctanh(r), 0, alternative="greater").pvalue)
    assert_allclose(found.bound, stats.ttest_1samp(r - 0.4, 0, alternative="greater").confidence_interval().low)


@pytest.mark.parametrize(
    ("r", "expected"),
    [([0.2, 0.22, 0.21], "below"), ([0.39, 0.41, 0.4, 0.4], "reaches"), ([0.1, 0.6, 0.35], "undecided")],
)
def test_not_significantly_below_is_not_reaching(r, expected):
    found = engine.explained_variance(r, 0.4)
    assert engine.verdict(found.p_below_lower, found.bound, 0.4) == expected


def test_fdr_is_scipys_and_skips_nan(rng):
    p = rng.random((3, 4)) ** 3
    p[1, 2] = np.nan
    found = engine.fdr(p)
    assert_allclose(found[~np.isnan(p)], stats.false_discovery_control(p[~np.isnan(p)]))
    assert np.isnan(found[1, 2])


@pytest.mark.parametrize("conditions", [10, 520])
def test_mds_recovers_a_plane_on_one_scale_and_aligns_the_maps(rng, conditions):
    points = rng.normal(size=(conditions, 2))
    stretched = pdist(points * [1, 1.2])
    found = engine.mds([pdist(points), 7 * pdist(points), stretched])
    assert_allclose(pdist(found.points[0]), pdist(points) / np.sqrt((pdist(points) ** 2).mean()), atol=1e-9)
    assert_allclose(found.points[1], found.points[0], atol=1e-9)
    assert np.abs(found.points[2] - found.points[0]).max() < 0.3
    assert_allclose(found.explained, 1)
