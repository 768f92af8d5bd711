"""Quick, seeded versions of benchmarks/calibration.py, on simulated data."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import calibration
from tests import oracles


def test_p_any_is_uniform_for_each_network_when_the_images_are_shuffled():
    rdms, brain = oracles.study(models=8, conditions=12)
    p_any = calibration.shuffled_p_any(rdms, list("aaaaabbb"), brain, 10_000)
    assert np.abs((p_any < 0.05).mean(axis=0) - 0.05).max() <= 0.008
    assert np.abs((p_any < 0.5).mean(axis=0) - 0.5).max() <= 0.02


@pytest.mark.parametrize("conditions", [8, 24])
def test_models_differences_and_distances_to_the_ceiling_are_covered(conditions):
    hits = calibration.coverage(6, conditions, studies=120, draws=64)
    assert len(hits) == 3
    for kind, held in hits.items():
        assert held.mean() >= 0.93, kind


@pytest.mark.parametrize(
    ("kind", "method"), [("categories", "spearman"), ("categories", "pearson"), ("graded", "pearson")]
)
def test_a_model_that_shares_only_a_control_with_the_brain_is_significant_by_chance_alone(kind, method):
    p = calibration.controlled_p(kind, method, 6, 16, studies=1_000)
    assert stats.binomtest((p < 0.05).sum(), len(p), 0.05).pvalue > 0.01
