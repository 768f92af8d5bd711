"""Everything that a sweep reads, checked before any long work starts."""

import math
from typing import NamedTuple

import numpy as np

from ventrax import io

from .._memory import free_memory, gibibytes
from .._networks import Viewing
from .._progress import say
from ._config import SweepConfig

# Peak memory for each pair, measured on a CPU at 1,500 conditions with 6 to 24 RDMs: of every RDM, of each subject of
# the region that is being resampled, and of the bootstrap's blocks of draws.
BYTES_A_VALUE, BYTES_RESAMPLED, BYTES_BOOTSTRAP = 50, 90, 3000


class Inputs(NamedTuple):
    brain: io.Brain
    model_rdms: dict[str, np.ndarray]
    controls: dict[str, np.ndarray]
    notes: list[str]

    @property
    def control(self) -> np.ndarray | None:
        return np.concatenate(list(self.controls.values())) if self.controls else None


def read_inputs(config: SweepConfig, viewing: Viewing) -> Inputs:
    conditions = viewing.images.conditions
    brain = io.read_brain(config.brain, conditions, regions=config.regions, subject_axis=config.subject_axis or None)
    notes = [*viewing.images.notes, *brain.notes]
    given = []
    for source in (config.model_rdms, config.control):
        rdms, more = io.read_model_rdms(source, conditions) if source else ({}, [])
        given.append(rdms)
        notes += more
    inputs = Inputs(brain, given[0], given[1], notes)
    if clash := set(inputs.model_rdms) & set(config.models):
        raise io.InputError(f"{clash.pop()!r} names both a network and one of --model_rdms")
    for name, control in inputs.controls.items():
        if np.isnan(control).any() or not np.ptp(control, axis=1).all():
            raise io.InputError(f"the control RDM {name!r} lacks some pairs, or is all one value")

    viewing.check()
    _check_methods(config)
    _check_memory(config, viewing, inputs)
    if brain.simulated:
        say("The subjects are simulated.")
    for note in notes:
        say(note)
    return inputs


def _check_memory(config: SweepConfig, viewing: Viewing, inputs: Inputs) -> None:
    from ventrax.engine.rsa._weighted import MOST_BYTES

    conditions, regions = len(viewing.images.conditions), len(inputs.brain.regions)
    subjects = max(len(region.subjects) for region in inputs.brain.regions.values())
    layers = [len(own) for own in (*viewing.layers.values(), *inputs.model_rdms.values())]
    rows = sum(layers) + subjects * regions
    pairs = math.comb(conditions, 2)
    blocks = min(BYTES_BOOTSTRAP * pairs, max(MOST_BYTES, 200 * pairs)) * bool(config.bootstrap)
    a_pair = BYTES_A_VALUE * rows + BYTES_RESAMPLED * subjects * bool(config.permutations or config.bootstrap)
    # A draw leaves a float32 for each model and both ceilings, held in blocks and again when those are joined.
    nulls = 8 * config.permutations * regions * (len(layers) + 2)
    if (needed := a_pair * pairs + blocks + nulls) > (free := free_memory()):
        raise io.InputError(
            f"{rows:,} RDMs of {conditions:,} conditions need about {gibibytes(needed)} of memory, and "
            f"{gibibytes(free)} is free; use fewer layers, regions or --permutations, or --bootstrap=0"
        )


def _check_methods(config: SweepConfig) -> None:
    from ventrax import engine

    metric = engine.METRICS[io.choose(config.metric, engine.METRICS, "--metric")]
    method = engine.METHODS[io.choose(config.compare, engine.METHODS, "--compare")]
    io.choose(config.pooling, engine.POOLINGS, "--pooling")
    if metric.noise != "never":
        raise io.InputError(f"--metric={config.metric} needs repeated, noisy measurements, which a network has not")
    if metric.sides and config.zscore:
        raise io.InputError(f"--metric={config.metric} takes rates, which cannot be z-scored; add --nozscore")
    if method.squared and config.metric != "euclidean":
        raise io.InputError(f"--compare={config.compare} takes Euclidean distances; otherwise use whitened_cosine")
    if config.control and not method.partial:
        raise io.InputError(f"--control needs --compare=spearman or pearson, not {config.compare}")
