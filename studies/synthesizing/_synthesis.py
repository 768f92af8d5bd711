"""`run_synthesis`, from its inputs to its files."""

import functools
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from ventrax import io

from .._config import parse_shard
from .._output import Output, versions
from .._progress import say
from .._work import Arrays, key_of
from ._config import SynthesisConfig
from ._plan import Job, Plan


def synthesis(config: SynthesisConfig) -> io.Results | None:
    """Makes the synths that are not stored, and returns what `results.h5` holds (`None` for a shard)."""
    plan = Plan(config)

    def key() -> str:
        units = [(job.file, plan.unit(job).key) for job in plan.jobs]
        return key_of("synthesis", config.values("setting"), units, plan.images.conditions, plan.images.condition_of)

    companions = [*(job.file for job in plan.jobs), "synths.csv", "report.html"]
    settings = config.values("setting", "input")
    output = Output(
        config.out, "synthesis", settings, key, overwrite=config.overwrite, companions=companions, growing=["samples"]
    )
    if output.is_current():
        say(f"{output.store} is up to date.")
        return io.read_results(output.store)

    from ._making import make

    for note in plan.images.notes:
        say(note)
    if shard := parse_shard(config.shard):
        make(plan, shard)
        return None
    with output.locked():
        if not output.is_current():
            make(plan, None)
            _publish(plan, output)
        return io.read_results(output.store)


def _publish(plan: Plan, output: Output) -> None:
    from ._report import render

    def stored(job: Job) -> Arrays:
        unit = plan.unit(job)
        if not (arrays := unit.load()):
            raise io.InputError(f"{unit.path} has been removed or damaged; run the command again")
        return arrays

    def write_png(job: Job, path: Path) -> None:
        Image.fromarray(stored(job)["images"]).save(path, "PNG")

    results = _results(plan, [stored(job) | {"images": np.empty(0)} for job in plan.jobs])
    writers = {job.file: functools.partial(write_png, job) for job in plan.jobs}
    with output.reporting(results, render(results, plan, lambda job: stored(job)["images"]), writers) as store:
        store.array("losses", results.arrays["losses"], "synths marks")
        store.array("marks", results.arrays["marks"], "marks")
        for at, name in enumerate(results.tables["images"]["array"]):
            store.array(name, plan.pixels(at), "height width channels")


def _results(plan: Plan, units: list[Arrays]) -> io.Results:
    import pandas as pd

    images, model = plan.images, plan.model
    layers = sorted({layer for matched in plan.matched.values() for layer in matched}, key=plan.depth.__getitem__)
    synths = pd.DataFrame(
        {"file": job.file, "id": images.ids[job.image], "model": model.name}
        | {"layer": job.layer, "grid": job.grid, "sample": job.sample}
        | {"steps": int(unit["steps"]), "stop": str(unit["stop"]), "error": unit["errors"].max()}
        | {f"error_{layer}": np.float32("nan") for layer in layers}
        | {f"error_{layer}": error for layer, error in zip(plan.matched[job.layer], unit["errors"], strict=True)}
        | {"loss": (unit["errors"] ** 2).sum(), "device": str(unit["device"]), "batch": int(unit["batch"])}
        for job, unit in zip(plan.jobs, units, strict=True)
    )
    originals = pd.DataFrame(
        {"id": name, "condition": images.conditions[condition], "height": shape[0], "width": shape[1]}
        | {"array": f"original_{at}"}
        for at, (name, condition, (shape, _)) in enumerate(
            zip(images.ids, images.condition_of, plan.photographs, strict=True)
        )
    )
    marks = units[0]["marks"]
    kept = np.searchsorted(marks, synths["steps"].max()) + 1
    stops = ", ".join(f"{count:,} {stop}" for stop, count in Counter(synths["stop"]).items())
    lines = [
        *([f"{model.name} is untrained: {model.source}."] if model.file is None else []),
        f"error: the largest relative Gram error of a matched layer. Stops: {stops}.",
    ]
    meta = {
        "settings": plan.config.values("setting", "input"),
        "versions": versions(),
        "device": ", ".join(synths["device"].unique()),
        "notes": images.notes,
        "networks": [model.description],
        "closing": {"table": "synths", "columns": ["file", "steps", "stop", "error"], "lines": lines},
    }
    arrays = {"losses": np.stack([unit["losses"][:kept] for unit in units]), "marks": marks[:kept]}
    return io.Results("synthesis", {"synths": synths, "images": originals}, arrays, meta)
