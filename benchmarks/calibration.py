"""Whether p values and intervals mean what they say: error rates where the truth is known.

Studies on one batch axis share their draws, and with them one Monte Carlo error, so each batch has its own seed.
"""

import functools

import numpy as np
from scipy import stats
from scipy.spatial.distance import squareform

from benchmarks._measure import data_folder, header, row
from ventrax import engine, io, models

NETWORKS = ("resnet18", "resnet50@timm/resnet50.a1_in1k", "vgg16")
ALPHA = 0.05
# With 1,000 draws, 50 of the 1,001 possible p values are under .05.
DRAWS = 1_000

# Simulated conditions have this many features. Each simulated model sees some of them.
FEATURES = 12
SEEN = np.array([np.isin(np.arange(FEATURES), seen) for seen in (range(10), range(4, 10), range(10, 12))])


def shuffled_p_any(rdms, groups, brain, shuffles, batch=100):
    """`[shuffles, groups]`: the sweep's `p_any` when the images are shuffled against the brain's conditions."""
    rng, groups = np.random.default_rng(0), np.asarray(groups)
    pair_at = squareform(np.arange(brain.shape[-1]))
    first, second = np.triu_indices(len(pair_at), 1)
    found = []
    for seed in range(shuffles // batch):
        # Shuffling the brain is shuffling the images the other way, and lets the batch share its models.
        orders = rng.random((batch, len(pair_at))).argsort()
        shuffled = brain.take(pair_at[orders[:, first], orders[:, second]], axis=1).swapaxes(0, 1)
        p_max = engine.permutation_test(rdms, shuffled, n=DRAWS, seed=seed, groups=groups, keep_null=False).p_max
        found.append(np.stack([p_max[:, groups == group].min(axis=1) for group in dict.fromkeys(groups)], axis=1))
    return np.concatenate(found)


def simulated_patterns(rng, studies, subjects, conditions, spread):
    """The models' and the subjects' `[studies, rows, conditions, features]`, for new subjects and new conditions.

    Each subject has a log-normal gain of this `spread` on each feature, and noise as strong as a feature.
    """
    features = rng.standard_normal((studies, 1, conditions, FEATURES), np.float32)
    gains = rng.lognormal(0, spread, (studies, subjects, 1, FEATURES)).astype(np.float32)
    noise = rng.standard_normal((studies, subjects, conditions, FEATURES), np.float32)
    return features * SEEN[:, None], features * gains + noise


def population_scores(subjects, spread, groups, pairs=1_000):
    """Each model's true Spearman score, and the true lower ceiling of so many subjects, without the engine.

    No two pairs share a condition here, so the scores are those of an unlimited set of conditions.
    """
    rng, found = np.random.default_rng(1), []

    def ranked(x):
        return stats.zscore(stats.rankdata(x, axis=-1), axis=-1)

    for _ in range(groups):
        patterns = simulated_patterns(rng, 1, subjects, 2 * pairs, spread)
        rdms, brain = (ranked(np.linalg.norm(x[0, :, :pairs] - x[0, :, pairs:], axis=-1)) for x in patterns)
        found.append([*(rdms @ brain.T).mean(axis=1) / pairs, (brain * ranked(brain.sum(axis=0) - brain)).mean()])
    *scores, lower = np.mean(found, axis=0)
    return np.array(scores), lower


def coverage(subjects, conditions, studies, draws, spread=0.3, ceiling=True, batch=20):
    """For each kind of interval, `[studies, intervals]`: whether it holds the truth. An undefined one does not."""
    scores, lower = population_scores(subjects, spread, studies)
    rng, (first, second) = np.random.default_rng(0), np.triu_indices(len(scores), 1)
    hits = {"each model": [], "differences": [], "distance to the ceiling": []}

    def holds(interval, truth):
        return (interval.low <= truth) & (truth <= interval.high)

    for seed in range(studies // batch):
        rdms, brain = map(engine.rdm, simulated_patterns(rng, batch, subjects, conditions, spread))
        boot = engine.bootstrap(rdms, brain, n=draws, seed=seed, ceiling=ceiling)
        hits["each model"].append(holds(boot, scores))
        hits["differences"].append(holds(boot.difference, scores[:, None] - scores)[:, first, second])
        if ceiling:
            hits["distance to the ceiling"].append(holds(boot.to_ceiling, lower - scores))
    return {kind: np.concatenate(parts) for kind, parts in hits.items() if parts}


def controlled_p(kind, method, subjects, conditions, studies, batch=100):
    """`[studies]`: p for a simulated model that shares nothing with the brain but a control.

    The control is two `categories`, or the squared distances of `graded` features, which add to the other features'.
    A `curved` one is the root of that: the right control on the wrong scale, which no linear fit takes out.
    """
    rng, found = np.random.default_rng(0), []

    def squares(rows, features):
        return np.asarray(engine.rdm(rng.normal(size=(batch, rows, conditions, features)))) ** 2

    for seed in range(studies // batch):
        if kind == "categories":
            control = 10 * np.asarray(engine.rdm(np.arange(conditions)[:, None] % 2)).round()
        else:
            control = squares(1, 4)
        model, brain = control + squares(1, 4), control + squares(1, 4) + squares(subjects, 4)
        control = np.sqrt(control) if kind == "curved" else control
        test = engine.permutation_test(
            model, brain, n=DRAWS, seed=seed, method=method, control=control, keep_null=False
        )
        found.append(test.p[:, 0])
    return np.concatenate(found)


@functools.cache
def _algonauts():
    folder = data_folder("algonauts92")
    images, rdms, groups = io.read_images(folder / "images"), [], []
    for name in NETWORKS:
        for patterns in models.extract(models.load(name), images.paths).values():
            rdms.append(engine.rdm(patterns, zscore=True))
            groups.append(name)
    return np.stack(rdms), groups, io.read_brain(folder / "target_fmri.mat", conditions=images.conditions)


def _shuffled_row(region, shuffles):
    rdms, groups, brain = _algonauts()
    hits = shuffled_p_any(rdms, groups, brain.regions[region].rdms, shuffles) < ALPHA
    return {f"{name}, p_any < .05": hits[:, at, None] for at, name in enumerate(NETWORKS)}


def _control_row(kind, methods, *size):
    return {f"{method}, p < .05": controlled_p(kind, method, *size)[:, None] < ALPHA for method in methods}


# Subjects, conditions, studies, draws, the spread of the gains, and whether to include the costly ceiling.
COVERAGE = (
    (6, 8, 1_000, 200, 0.3, True),
    (6, 30, 500, 200, 0.3, True),
    (15, 92, 300, 64, 0.3, True),
    (6, 92, 1_000, 200, 0.7, False),
)
# Ranks do not see a change of scale, so Spearman's rate under a curved control is that under a graded one.
CONTROLS = {"categories": ("spearman", "pearson"), "graded": ("spearman", "pearson"), "curved": ("pearson",)}

# A name, a target in percent, and a job that gives `[runs, rates]` hits by the name of what was measured.
JOBS = [
    *((f"shuffled algonauts92, {region}", (4.2, 5.8), _shuffled_row, (region, 10_000)) for region in ("EVC", "IT")),
    *(("coverage, simulated {0} x {1}, spread {4}".format(*case), (93, 100), coverage, case) for case in COVERAGE),
    *(
        (f"control ({kind}), simulated 6 x {conditions}", None, _control_row, (kind, methods, 6, conditions, 2_000))
        for kind, methods in CONTROLS.items()
        for conditions in (8, 30)
    ),
]


def main(only):
    header("case", "measure", "runs", "rate, %", "standard error", "target, %", "met")
    for name, target, job, arguments in JOBS:
        if only not in name:
            continue
        for measure, hits in job(*arguments).items():
            rates = 100 * hits.mean(axis=0)
            error = np.sqrt(rates * (100 - rates) / len(hits)).max()
            verdict = ("", "")
            if target:
                met = target[0] <= rates.min() and rates.max() <= target[1]
                verdict = "{} to {}".format(*target), "yes" if met else "no"
            row(name, measure, f"{len(hits):,}", ", ".join(f"{rate:.1f}" for rate in rates), f"{error:.1f}", *verdict)
