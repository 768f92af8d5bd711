import numpy as np
import pytest
from numpy.testing import assert_allclose
from rsatoolbox.util.inference_util import extract_variances
from scipy import stats

from tests import oracles
from ventrax import engine
from ventrax.engine.rsa._draws import Stream, samples


def by_hand(rdms, brain, n, method="spearman", control=(), pooling="rank"):
    """`[both, subjects, conditions]` x draws x (models, then the lower ceiling)."""
    conditions = int((2 * brain.shape[1]) ** 0.5) + 1
    picks = samples(Stream.CONDITIONS, 0, 0, n, conditions), samples(Stream.SUBJECTS, 0, 0, n, len(brain))
    draws = []
    for labels, people in zip(*picks, strict=True):
        counts, once = np.bincount(people, minlength=len(brain)), np.ones(len(brain))
        row = []
        for order, weights in [(labels, counts), (range(conditions), counts), (labels, once)]:
            a, b, c = (np.array([oracles.relabel(x, order) for x in side]) for side in (rdms, brain, control))
            r = np.vstack([oracles.scores(a, b, method, c), oracles.ceiling(b, method, pooling, c, weights)[0]])
            row.append(r[:, weights > 0] @ weights[weights > 0] / len(brain))
        draws.append(row)
    return np.swapaxes(draws, 0, 1)


@pytest.mark.parametrize(
    ("method", "case"),
    [
        *((method, "plain") for method in oracles.METHODS),
        *((method, case) for method in ("spearman", "pearson") for case in ("gaps", "control", "raw")),
        ("whitened_pearson", "gaps"),
    ],
)
def test_samples_and_variances_match_the_oracle_and_rsatoolbox(method, case):
    rdms, brain = oracles.study(models=4, subjects=6, conditions=11, ties=True)
    rdms, control = rdms[:3], rdms[3:] if case == "control" else None
    if case == "gaps":
        brain[2, [1, 17]] = np.nan
    pooling = "raw" if case == "raw" else "rank"
    boot = engine.bootstrap(rdms, brain, n=8, method=method, control=control, ceiling=True, pooling=pooling)
    control = () if control is None else control
    draws = by_hand(rdms, brain, 8, method, control, pooling)
    assert_allclose(boot.samples, draws[0, :, :3], atol=3e-6)
    estimate = oracles.scores(rdms, brain, method, control).mean(axis=1)
    assert_allclose(boot.estimate, estimate, atol=2e-6)
    lower = oracles.ceiling(brain, method, pooling, control)[0].mean()
    assert_allclose(boot.to_ceiling.estimate, lower - estimate, atol=2e-6)

    covariances = np.array([np.cov(x[:, [0, 1, 2, 3, 3]].T) for x in draws])
    own, differences, to_ceiling = extract_variances(covariances, nc_included=True, n_rdm=6, n_pattern=11)
    assert_allclose(boot.se, np.sqrt(own), atol=1e-5)
    assert_allclose(boot.difference.se[np.triu_indices(3, 1)], np.sqrt(differences), atol=1e-5)
    assert_allclose(boot.to_ceiling.se, np.sqrt(to_ceiling[:, 0]), atol=1e-5)
    assert_allclose([boot.low, boot.high], stats.t.interval(0.95, 5, boot.estimate, boot.se), atol=1e-9)
    assert_allclose(boot.difference.estimate[0, 1], estimate[0] - estimate[1], atol=2e-6)


@pytest.mark.parametrize(("over", "factor", "size"), [("subjects", 1, 4), ("conditions", 2, 9)])
def test_one_factor_alone(over, factor, size):
    rdms, brain = oracles.study()
    boot = engine.bootstrap(rdms, brain, n=10, over=over)
    draws = by_hand(rdms, brain, 10)[factor, :, :3]
    assert_allclose(boot.samples, draws, atol=2e-6)
    assert_allclose(boot.se, draws.std(axis=0, ddof=1) * np.sqrt(size / (size - 1)), atol=1e-5)
    assert boot.df == size - 1
    assert boot.to_ceiling is None


def test_undefined_draws_are_dropped_and_counted_for_their_model_alone():
    rdms, brain = oracles.study(conditions=12)
    rdms[1], rdms[2] = np.arange(66) < 11, 1  # the first condition against the rest; and no structure at all
    boot = engine.bootstrap(rdms, brain, n=200, over="conditions")
    absent = (samples(Stream.CONDITIONS, 0, 0, 200, 12) != 0).all(axis=1)
    assert boot.dropped.tolist() == [0, absent.sum(), 200]
    difference = (boot.samples[:, 0] - boot.samples[:, 1])[~absent]
    assert_allclose(boot.difference.se[0, 1], difference.std(ddof=1) * np.sqrt(12 / 11), rtol=1e-5)
    assert np.isnan([boot.se[2], boot.difference.se[0, 2]]).all()


def test_one_subject_is_resampled_over_conditions():
    rdms, brain = oracles.study(subjects=1)
    assert_allclose(engine.bootstrap(rdms, brain, n=20).se, engine.bootstrap(rdms, brain, n=20, over="conditions").se)
    assert np.isnan(engine.bootstrap(rdms, brain, n=20, over="subjects").se).all()


def test_draws_depend_on_their_number_alone_and_are_shared_by_a_batch(request, rng):
    rdms, brain = rng.random((2, 36)), rng.random((3, 4, 36))
    whole = engine.bootstrap(rdms, brain, n=50)
    request.getfixturevalue("tiny_blocks")
    assert_allclose(engine.bootstrap(rdms, brain[1], n=30, start=20).samples, whole.samples[1, 20:], atol=1e-6)
