"""`run_sweep` against the peer script, as whole processes, on the Algonauts 92-image set."""

import itertools
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import t

from benchmarks._measure import ROOT, Cost, data_folder, duration, header, process_cost, ratio, row
from ventrax import models

MODELS = ("resnet18", "resnet50@timm/resnet50.a1_in1k", "vgg16")
PEER_BATCHES = "4,2,4"  # the fastest of 1 to 32 for each network
COMMAND = ROOT / "bin" / "run_sweep"
REPEATS = 3


def agree(ours, peer):
    def both(name, keys):
        merged = pd.read_csv(ours / name).merge(pd.read_csv(peer / name), on=keys, suffixes=("", "_peer"))
        assert len(merged) == len(pd.read_csv(peer / name))
        return merged

    scores = both("scores.csv", ["model", "layer", "region", "subject"])
    np.testing.assert_allclose(scores.r, scores.r_peer, atol=1e-4)
    ceilings = both("ceilings.csv", ["region"])
    np.testing.assert_allclose(ceilings[["lower", "upper"]], ceilings[["lower_peer", "upper_peer"]], atol=1e-5)
    # The two sides draw different samples, so these agree to within Monte Carlo error.
    summary = both("summary.csv", ["model", "region", "layer"])
    np.testing.assert_allclose(summary.p, summary.p_peer, atol=0.02)
    if len(errors := pd.read_csv(peer / "errors.csv")):
        layers = pd.read_csv(ours / "layers.csv").sort_values("region", kind="stable")
        np.testing.assert_allclose((layers.high - layers.r) / t.ppf(0.975, 14), errors.se, rtol=0.2)
        np.testing.assert_allclose(ceilings.p_lower, errors.groupby("region").p_lower.first(), atol=0.02)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def main(only):
    data = data_folder("algonauts92")
    inputs = f"--images={data / 'images'}", f"--brain={data / 'target_fmri.mat'}", "--permutations=1000"
    for name in MODELS:
        models.resolve(name)  # downloads are not timed
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(scratch, str(number)) for number in itertools.count())
        cache, ours_out, peer_out = next(folders), next(folders), next(folders)

        def ours(out=None, cache=cache):
            flags = *inputs, f"--models={','.join(MODELS)}", f"--out={out or next(folders)}"
            return process_cost(COMMAND, *flags, environment={"JAX_COMPILATION_CACHE_DIR": str(cache)})

        def peer(*flags):
            flags = *inputs, f"--batches={PEER_BATCHES}", f"--out={peer_out}", *flags
            cost = process_cost("-m", "benchmarks.peers.sweep", *flags, environment={"HF_HUB_OFFLINE": "1"})
            agree(ours_out, peer_out)
            return cost

        def show(job, mine, theirs=None):
            against = [duration(theirs.seconds), f"{theirs.gibibytes:.2f} GiB"] if theirs else ["", ""]
            gain = ratio(theirs.seconds, mine.seconds) if theirs else ""
            row(job, duration(mine.seconds), f"{mine.gibibytes:.2f} GiB", *against, gain)

        header("job", "ventrax", "peak memory", "peer", "peak memory", "ratio")
        cold = ours(ours_out)
        warm, scores_only = map(median, zip(*((ours(), peer()) for _ in range(REPEATS)), strict=True))
        show("compile cache warm", warm, scores_only)
        show("compile cache cold", cold, scores_only)
        if only in (job := "warm, the peer also bootstrapping and permuting the ceiling"):
            show(job, warm, peer("--bootstrap=1000"))
        show("the same command again", ours(ours_out))
        show("--help", process_cost(COMMAND, "--help"))
        show("a mistyped path", process_cost(COMMAND, *inputs, "--images=nowhere", f"--out={next(folders)}", status=2))
