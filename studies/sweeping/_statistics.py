"""The engine's results for a sweep, as arrays. Resampling is stored in units."""

from typing import Any, NamedTuple

import numpy as np

from ventrax import engine

from .._permutation_study import stored_ceiling, stored_test
from .._progress import task
from .._work import Arrays, Unit
from ._candidates import Candidate
from ._config import SweepConfig
from ._inputs import Inputs

REGIONS_A_UNIT = 8


class Statistics(NamedTuple):
    """Subjects are padded with NaN to the largest region's number. What was not asked for is NaN too.

    Attributes:
        r: `[regions, rdms, subjects]`.
        lower: `[regions, subjects]`.
        upper: `[regions, subjects]`.
        p_lower: `[regions]`.
        tests: The fields `p`, `p_max`, `p_max_all` and `p_fdr`, each `[regions, rdms]`.
        draws: The number of relabellings.
        exact: Whether they were all that there are.
        intervals: `low`, `high` and `dropped`, `[regions, rdms]`, and `between_low` and `between_high`,
            `[regions, rdms, rdms]`.
    """

    r: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    p_lower: np.ndarray
    tests: Arrays
    draws: int
    exact: bool
    intervals: Arrays


def statistics(config: SweepConfig, inputs: Inputs, candidates: list[Candidate]) -> Statistics:
    regions = list(inputs.brain.regions.values())
    rdms = np.stack([candidate.rdm for candidate in candidates])
    brain = np.full((len(regions), max(len(region.rdms) for region in regions), rdms.shape[1]), np.nan)
    for padded, region in zip(brain, regions, strict=True):
        padded[: len(region.rdms)] = region.rdms
    shared: dict[str, Any] = {"method": config.compare, "control": inputs.control, "precision": config.precision}
    r = np.asarray(engine.compare(rdms, brain, **shared), np.float64)
    lower, upper = np.asarray(engine.noise_ceiling(brain, pooling=config.pooling, **shared), np.float64)

    shared["seed"] = config.seed
    folder, n = config.work_folder, config.permutations
    tests = dict.fromkeys(("p", "p_max", "p_max_all", "p_fdr"), np.full(r.shape[:2], np.nan))
    p_lower, draws, exact = np.full(len(brain), np.nan), 0, False
    if n:
        groups = [candidate.model for candidate in candidates]
        blocks = stored_test(folder, n, None, rdms=rdms, brain=brain, groups=groups, keep_null=False, **shared)
        test = engine.join_tests(blocks)
        tests, draws, exact = {name: getattr(test, name) for name in tests}, test.draws, test.exact
        p_lower = stored_ceiling(folder, n, brain=brain, pooling=config.pooling, **shared).p_lower
    return Statistics(r, lower, upper, p_lower, tests, draws, exact, _intervals(config, rdms, brain, shared))


def _intervals(config: SweepConfig, rdms: np.ndarray, brain: np.ndarray, shared: dict[str, Any]) -> Arrays:
    if not config.bootstrap:
        each, between = (np.full((len(brain), *[len(rdms)] * axes), np.nan) for axes in (1, 2))
        return {"low": each, "high": each, "dropped": each, "between_low": between, "between_high": between}
    parts = []
    with task("bootstrap", len(brain), "regions") as advance:
        for some in np.split(brain, range(REGIONS_A_UNIT, len(brain), REGIONS_A_UNIT)):
            unit = Unit(config.work_folder, "bootstrap", rdms, some, config.bootstrap, shared)
            if not (arrays := unit.load()):
                boot = engine.bootstrap(rdms, some, n=config.bootstrap, **shared)
                pairwise = {"between_low": boot.difference.low, "between_high": boot.difference.high}
                arrays = unit.save({"low": boot.low, "high": boot.high, "dropped": boot.dropped} | pairwise)
            parts.append(arrays)
            advance(len(some))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
