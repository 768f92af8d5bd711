"""The engine as a library, warm, against rsatoolbox and against vectorised NumPy, on simulated RDMs."""

import functools

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import kendalltau

from benchmarks._measure import duration, header, ratio, row, warm_time
from benchmarks.peers import toolbox, vectorised
from ventrax import engine
from ventrax.engine.rsa._draws import Stream, samples, shuffles

# Subjects, conditions, model RDMs.
SIZES = ((15, 92, 100), (8, 1000, 20), (6, 8, 100))
TOLERANCE = 1e-5


def study(subjects, conditions, models):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(conditions, 20))
    rdms = np.array([pdist(truth + 1.5 * rng.normal(size=truth.shape)) for _ in range(models + subjects)])
    return rdms[:models], rdms[models:]


def scaled(run, full, few):
    """The time of `run(full)`, from `run(few)` and `run(2 few)` if that is less work; set-up counts once."""
    if 3 * few >= full:
        return warm_time(lambda: run(full))
    once, twice = (warm_time(functools.partial(run, count), 0.5) for count in (few, 2 * few))
    return once + (twice - once) * (full - few) / few


def agree(found, *expected):
    for values in expected:
        np.testing.assert_allclose(found, values, atol=TOLERANCE, rtol=0)


def permutation(subjects, conditions, models, n=10_000):
    rdms, brain = study(subjects, conditions, models)
    orders = engine.permutations(conditions, 2)
    agree(
        engine.permutation_test(rdms, brain, n=2).null,
        toolbox.permutation_test(rdms, brain, orders),
        vectorised.permutation_test(rdms, brain, orders)[0],
    )
    pairs = rdms.shape[1]
    return (
        warm_time(lambda: engine.permutation_test(rdms, brain, n=n)),
        scaled(
            lambda k: toolbox.permutation_test(rdms, brain, vectorised.shuffles((k,), conditions)),
            n,
            max(1, min(200, 10**5 // pairs)),
        ),
        scaled(
            lambda k: vectorised.permutation_test(rdms, brain, vectorised.shuffles((k,), conditions)),
            n,
            5 * 10**8 // pairs,
        ),
    )


def ceiling(subjects, conditions, models, n=10_000):
    _, brain = study(subjects, conditions, 0)
    orders = shuffles(Stream.CEILING, 0, 0, 2 * subjects, conditions).reshape(2, subjects, conditions)
    agree(
        engine.permuted_ceiling(brain, n=2)[:2],
        toolbox.permuted_ceiling(brain, orders),
        vectorised.permuted_ceiling(brain, orders),
    )

    def draw(count):
        return vectorised.shuffles((count, subjects), conditions)

    return (
        scaled(lambda k: engine.permuted_ceiling(brain, n=k), n, 4 * 10**8 // brain.size),
        scaled(lambda k: toolbox.permuted_ceiling(brain, draw(k)), n, max(1, min(200, 10**6 // brain.size))),
        scaled(lambda k: vectorised.permuted_ceiling(brain, draw(k)), n, 5 * 10**7 // brain.size),
    )


def bootstrap(subjects, conditions, models, n=1_000):
    rdms, brain = study(subjects, conditions, models)

    def draw(count):
        return samples(Stream.CONDITIONS, 0, 0, count, conditions), samples(Stream.SUBJECTS, 0, 0, count, subjects)

    agree(
        engine.bootstrap(rdms, brain, n=2).samples,
        toolbox.bootstrap(rdms, brain, *draw(2))[0],
        vectorised.bootstrap(rdms, brain, *draw(2))[0][0],
    )
    return (
        warm_time(lambda: engine.bootstrap(rdms, brain, n=n)),
        scaled(lambda k: toolbox.bootstrap(rdms, brain, *draw(k)), n, max(1, min(100, 4 * 10**6 // rdms.size))),
        scaled(lambda k: vectorised.bootstrap(rdms, brain, *draw(k)), n, 2 * 10**8 // rdms.size),
    )


def tau_a(subjects, conditions, models):
    rdms, brain = study(subjects, conditions, models)

    def scipy(count):
        return np.array([[kendalltau(a, b, method="asymptotic").statistic for b in brain] for a in rdms[:count]])

    agree(engine.compare(rdms[:1], brain, method="tau_a"), toolbox.tau_a(rdms[:1], brain), scipy(1))
    few = 10**6 // rdms.shape[1]
    return (
        warm_time(lambda: engine.compare(rdms, brain, method="tau_a")),
        scaled(lambda k: toolbox.tau_a(rdms[:k], brain), models, few),
        scaled(scipy, models, few),
    )


def correlation(conditions, units):
    patterns = np.random.default_rng(0).standard_normal((conditions, units), np.float32)
    ours = functools.partial(engine.rdm, patterns, metric="correlation")
    agree(ours(), toolbox.correlation_rdm(patterns), vectorised.correlation_rdm(patterns))
    return [
        warm_time(run)
        for run in (ours, *(functools.partial(peer.correlation_rdm, patterns) for peer in (toolbox, vectorised)))
    ]


def crossnobis(regions, units, runs, conditions):
    responses = np.random.default_rng(0).standard_normal((regions, runs, conditions, units), np.float32)
    labels = np.repeat(np.arange(runs), conditions)
    ours = functools.partial(engine.rdm, responses.reshape(regions, -1, units), metric="crossnobis", runs=labels)
    agree(ours()[:20], toolbox.crossnobis(responses[:20]), vectorised.crossnobis(responses[:20]))
    return (
        warm_time(ours),
        scaled(lambda k: toolbox.crossnobis(responses[:k]), regions, 200),
        warm_time(lambda: vectorised.crossnobis(responses)),
    )


JOBS = [
    *(("permutation test, 10,000 draws", permutation, size) for size in SIZES),
    *(("permuted ceiling, 10,000 draws", ceiling, size) for size in SIZES),
    *(("two-factor bootstrap, 1,000 draws", bootstrap, size) for size in SIZES),
    *(("tau-a", tau_a, size) for size in SIZES),
    *(("correlation RDM", correlation, size) for size in ((2000, 8192), (500, 50_000))),
    ("crossnobis", crossnobis, (10_000, 100, 8, 20)),
]


def main(only):
    header("job", "size", "ventrax", "rsatoolbox", "ratio", "NumPy or SciPy", "ratio")
    for name, job, size in JOBS:
        shape = " x ".join(f"{side:,}" for side in size)
        if only in f"{name} {shape}":
            ours, *peers = job(*size)
            row(name, shape, duration(ours), *(cell for peer in peers for cell in (duration(peer), ratio(peer, ours))))
