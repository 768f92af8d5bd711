"""`run_sweep`, from its inputs to its files."""

import importlib
import threading

from ventrax import io

from .._config import parse_shard
from .._networks import Viewing
from .._output import Output
from .._progress import say
from .._work import key_of
from ._config import SweepConfig
from ._inputs import Inputs, read_inputs

TABLES = ("scores", "ceilings", "summary", "layers", "best_layers", "explained", "correspondence", "differences")


def sweep(config: SweepConfig) -> io.Results | None:
    """Runs a sweep, or as much of it as is not stored, and returns what `results.h5` holds (`None` for a shard)."""
    viewing = Viewing(config)
    sources = (config.brain, config.model_rdms, config.control)
    files = [io.brain_files(source) if source or at == 0 else [] for at, source in enumerate(sources)]

    def key() -> str:
        rdms = [[(path.name, io.file_digest(path)) for path in paths] for paths in files]
        images = viewing.image_digest, viewing.images.ids, viewing.images.conditions
        return key_of("sweep", config.values("setting"), images, rdms, [model.digest for model in viewing.models])

    companions = [*(f"{name}.csv" for name in TABLES), "report.html"]
    settings = config.values("setting", "input")
    output = Output(config.out, "sweep", settings, key, overwrite=config.overwrite, companions=companions)
    if output.is_current():
        say(f"{output.store} is up to date.")
        return io.read_results(output.store)

    inputs = read_inputs(config, viewing)
    from ._candidates import network_candidates  # imports JAX, which a finished sweep does not need

    if shard := parse_shard(config.shard):
        network_candidates(config, viewing, shard)
        return None
    with output.locked():
        if not output.is_current():
            _run(config, viewing, inputs, output)
        return io.read_results(output.store)


def _run(config: SweepConfig, viewing: Viewing, inputs: Inputs, output: Output) -> None:
    from ._candidates import given_candidates, network_candidates

    # pandas and matplotlib are imported once the networks are running, which leaves the interpreter free.
    importing = threading.Timer(1, importlib.import_module, ["._report", __package__])
    importing.start()
    try:
        candidates = network_candidates(config, viewing, None) + given_candidates(inputs)
    finally:
        importing.cancel()
        importing.join()
    from ._analysis import analyse
    from ._report import render

    results = analyse(config, viewing, inputs, candidates)
    with output.reporting(results, render(results)) as store:
        store.array("conditions", results.arrays["conditions"], "conditions")
        store.array("layer_rdms", results.arrays["layer_rdms"], "rdms pairs")
        store.array("brain_rdms", results.arrays["brain_rdms"], "regions pairs")
