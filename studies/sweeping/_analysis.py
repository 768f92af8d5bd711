"""From RDMs to everything that `results.h5` holds."""

import jax
import numpy as np
import pandas as pd

from ventrax import io

from .._networks import Viewing
from .._output import versions
from ._candidates import Candidate
from ._config import SweepConfig
from ._inputs import Inputs
from ._statistics import statistics
from ._tables import Tables

CLOSING = ["model", "region", "layer", "r", "low", "high", "p", "lower", "upper", "verdict"]


def analyse(config: SweepConfig, viewing: Viewing, inputs: Inputs, candidates: list[Candidate]) -> io.Results:
    stats = statistics(config, inputs, candidates)
    images, brain = viewing.images, inputs.brain
    tables = Tables(config, brain, candidates, stats).frames()
    tables["rdms"] = pd.DataFrame([(c.model, c.layer, c.note) for c in candidates], columns=["model", "layer", "note"])
    tables["images"] = pd.DataFrame(
        {"id": images.ids, "condition": [images.conditions[at] for at in images.condition_of]}
    )
    arrays = {
        "conditions": np.array(images.conditions, object),
        "layer_rdms": np.stack([candidate.rdm for candidate in candidates]),
        "brain_rdms": np.stack([region.rdms.mean(axis=0) for region in brain.regions.values()]),
    }
    undefined = [f"{c.model}, {c.layer}: no score; {c.note}." for c in candidates if c.note]
    undefined += [f"{row.region}: {row.note}." for row in tables["ceilings"].itertuples() if row.note]
    lines = [
        *(["The subjects are simulated."] if brain.simulated else []),
        *undefined,
        "r: the best layer's mean score, with its 95% interval. p: corrected over layers. lower, upper: noise ceiling.",
    ]
    meta = {
        "settings": config.values("setting", "input"),
        "versions": versions(),
        "device": jax.devices()[0].device_kind,
        "simulated": brain.simulated,
        "notes": inputs.notes + undefined,
        "networks": [model.description for model in viewing.models],
        "controls": list(inputs.controls),
        "draws": stats.draws,
        "exact": stats.exact,
        "closing": {"table": "summary", "columns": CLOSING, "lines": lines},
    }
    return io.Results("sweep", tables, arrays, meta)
