"""Plain float64 NumPy and SciPy versions of the engine's statistics. They share no code with it."""

import itertools

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform

METHODS = ["spearman", "pearson", "cosine", "tau_a", "rho_a", "whitened_cosine", "whitened_pearson", "cka"]
RANKED = ("spearman", "tau_a", "rho_a")


def study(seed=0, models=3, subjects=4, conditions=9, ties=False, noise=1.0):
    """Simulated model and brain RDMs that share some structure."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(conditions, 5))
    rdms = np.array([pdist(truth + noise * rng.normal(size=truth.shape)) for _ in range(models + subjects)])
    rdms = np.round(rdms) if ties else rdms
    return rdms[:models], rdms[models:]


def relabel(rdm, labels):
    """A condition that meets its own copy gives NaN."""
    square = squareform(rdm, checks=False)
    np.fill_diagonal(square, np.nan)
    return square[np.ix_(labels, labels)][np.triu_indices(len(labels), 1)]


def residual(x, controls):
    design = np.column_stack([np.ones(len(x)), *controls])
    return x - design @ np.linalg.lstsq(design, x)[0]


def score(a, b, method="spearman", control=()):
    used = ~np.isnan([b, *control]).any(axis=0)
    conditions = len(squareform(b, checks=False))
    a, b, control = a[used], b[used], [c[used] for c in control]
    if method != "cosine" and "whitened_cosine" != method != "cka" and (np.ptp(a) == 0 or np.ptp(b) == 0):
        return np.nan
    if method == "tau_a":
        return (np.sign(a[:, None] - a) * np.sign(b[:, None] - b)).sum() / (len(a) * (len(a) - 1))
    if method in RANKED:
        a, b, *control = (stats.rankdata(x) for x in (a, b, *control))
    if method == "cka":
        a, b = a**2, b**2
    if method in ("spearman", "pearson", "rho_a", "whitened_pearson"):
        a, b = residual(a, control), residual(b, control)
    if method == "rho_a":
        return 12 * a @ b / (len(a) ** 3 - len(a))
    metric = np.eye(len(a))
    if method.startswith("whitened") or method == "cka":
        contrasts = np.array([i - j for i, j in itertools.combinations(np.eye(conditions), 2)])[used]
        metric = np.linalg.inv((contrasts @ contrasts.T) ** 2)
    return a @ metric @ b / np.sqrt((a @ metric @ a) * (b @ metric @ b))


def shared_gaps(brain):
    return np.where(np.isnan(brain).any(axis=0), np.nan, brain)


def scores(rdms, brain, method="spearman", control=()):
    return np.array([[score(a, b, method, control) for b in shared_gaps(brain)] for a in rdms])


def ceiling(brain, method="spearman", pooling="rank", control=(), counts=None):
    """Lower and upper bound of each subject."""
    brain = shared_gaps(brain)
    counts = np.ones(len(brain)) if counts is None else counts
    used = ~np.isnan(brain[0])
    pooled = brain.copy()
    if len(control):
        transform = stats.rankdata if method == "spearman" else np.asarray
        pooled[:, used] = [residual(transform(b[used]), [transform(c[used]) for c in control]) for b in brain]
        control = [np.where(used, 0.0, np.nan) for _ in control], control
        for filled, original in zip(*control, strict=True):
            filled[used] = transform(original[used])
        brain, method, control = pooled.copy(), "pearson", control[0]
    if pooling == "rank" and method in RANKED:
        pooled[:, used] = stats.rankdata(brain[:, used], axis=1)
    elif pooling == "rank":
        if method == "cka":
            brain, method = brain**2, "whitened_cosine"
        pooled = brain - np.nanmean(brain, axis=1, keepdims=True) * method.endswith("pearson")
        pooled /= np.sqrt(np.nanmean(pooled**2, axis=1, keepdims=True))
    parts = pooled * counts[:, None]
    lower = [score(np.delete(parts, s, axis=0).sum(axis=0), b, method, control) for s, b in enumerate(brain)]
    return np.array([lower, [score(parts.sum(axis=0), b, method, control) for b in brain]])
