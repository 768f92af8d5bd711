"""The engine's jobs in rsatoolbox, by its leanest public calls."""

import numpy as np
from rsatoolbox.data import Dataset
from rsatoolbox.inference import boot_noise_ceiling
from rsatoolbox.rdm import RDMs, calc_rdm, compare


def permutation_test(rdms, brain, orders):
    models, squares = RDMs(rdms), RDMs(brain).get_matrices()
    return np.array([compare(models, RDMs(squares[:, order][..., order]), "spearman").mean(axis=1) for order in orders])


def permuted_ceiling(brain, orders):
    squares = RDMs(brain).get_matrices()
    moved = (
        np.array([square[order][:, order] for square, order in zip(squares, each, strict=True)]) for each in orders
    )
    return np.array([boot_noise_ceiling(RDMs(draw), "spearman") for draw in moved]).T


def bootstrap(rdms, brain, conditions, subjects):
    """`[both, subjects, conditions]` x draws x models. `eval_dual_bootstrap` is slower: it adds noise ceilings."""
    models, data = RDMs(rdms), RDMs(brain)
    whole, draws = compare(models, data, "spearman"), []
    for labels, people in zip(conditions, subjects, strict=True):
        r = compare(models.subsample_pattern("index", labels), data.subsample_pattern("index", labels), "spearman")
        draws.append([r[:, people].mean(axis=1), whole[:, people].mean(axis=1), r.mean(axis=1)])
    return np.swapaxes(draws, 0, 1)


def tau_a(rdms, brain):
    return compare(RDMs(rdms), RDMs(brain), "tau-a")


def correlation_rdm(patterns):
    return calc_rdm(Dataset(patterns), "correlation").dissimilarities[0]


def crossnobis(responses):
    _, runs, conditions, units = responses.shape
    labels = {"condition": np.tile(np.arange(conditions), runs), "run": np.repeat(np.arange(runs), conditions)}
    datasets = (Dataset(region.reshape(-1, units), obs_descriptors=labels) for region in responses)
    return np.array(
        [calc_rdm(data, "crossnobis", "condition", cv_descriptor="run").dissimilarities[0] for data in datasets]
    )
