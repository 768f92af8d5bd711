"""The RDMs that a sweep scores: networks' layers, each a stored unit, and the user's own."""

from typing import NamedTuple

import numpy as np

from ventrax import engine, models

from .._memory import allocate
from .._networks import Viewing
from .._progress import task
from .._work import Arrays, Unit, is_mine
from ._config import SweepConfig
from ._inputs import Inputs


class Candidate(NamedTuple):
    """`rdm` is all NaN where `note` says why there is none."""

    model: str
    layer: str
    rdm: np.ndarray
    note: str


def network_candidates(config: SweepConfig, viewing: Viewing, shard: tuple[int, int] | None) -> list[Candidate]:
    recipe = viewing.image_digest, config.fit, config.background, config.metric, config.zscore, config.precision
    mine = [model for at, model in enumerate(viewing.models) if is_mine(at, shard)]
    units = {
        (model.name, layer): Unit(config.work_folder, "rdm", model.family, model.digest, layer, recipe)
        for model in mine
        for layer in viewing.layers[model.name]
    }
    stored = {key: arrays for key, unit in units.items() if (arrays := unit.load())}
    wanted = [
        (model, [layer for layer in viewing.layers[model.name] if (model.name, layer) not in stored]) for model in mine
    ]
    jobs = [(model, layers) for model, layers in wanted if layers]
    extractors = viewing.extractors(jobs, torch_order=False)
    for model, layers in jobs:
        patterns = _patterns(model.name, next(extractors), viewing)
        for layer in layers:
            stored[model.name, layer] = units[model.name, layer].save(_layer_rdm(patterns.pop(layer), config))
    return [_checked(*key, stored[key]["rdm"], str(stored[key]["note"])) for key in units]


def given_candidates(inputs: Inputs) -> list[Candidate]:
    """A variable that holds several RDMs is one model with that many layers."""
    return [
        _checked(name, "rdm" if len(rdms) == 1 else f"rdm{at}", rdm, "")
        for name, rdms in inputs.model_rdms.items()
        for at, rdm in enumerate(rdms, 1)
    ]


def _patterns(name: str, extractor: models.Extractor, viewing: Viewing) -> dict[str, np.ndarray]:
    images = viewing.images
    shapes = {layer: (len(images.conditions), width) for layer, width in extractor.widths.items()}
    patterns = allocate(shapes, np.float32, viewing.budget * 3 // 4, viewing.config.work_folder)
    with task(name, len(images.paths), "images") as advance:
        extractor.run(viewing.pixels[str(extractor.size)], patterns, rows=images.condition_of, advance=advance)
    return patterns


def _layer_rdm(patterns: np.ndarray, config: SweepConfig) -> Arrays:
    try:
        rdm = engine.rdm(patterns, metric=config.metric, zscore=config.zscore, precision=config.precision)
    except ValueError as error:
        missing = np.full(len(patterns) * (len(patterns) - 1) // 2, np.nan, np.float32)
        return {"rdm": missing, "note": np.asarray(f"no RDM: {error}")}
    return {"rdm": np.asarray(rdm), "note": np.asarray("")}


def _checked(model: str, layer: str, rdm: np.ndarray, note: str) -> Candidate:
    if not note and (gaps := np.isnan(rdm).sum()):
        note = f"the RDM lacks {gaps} pairs"
    # Equal distances come out of float32 sums a few roundings apart, and ranking those would score noise.
    elif not note and np.ptp(rdm) <= (1e-5 * np.abs(rdm).max() if rdm.dtype == np.float32 else 0):
        note = "the RDM is all one value"
    return Candidate(model, layer, np.full_like(rdm, np.nan) if note else rdm, note)
