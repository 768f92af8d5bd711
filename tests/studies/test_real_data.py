"""The README's command on the fMRI data of Cichy et al. (2014), against float64 reference values."""

import numpy as np
import pandas as pd
import pytest

MODELS = ("resnet18", "resnet50@timm/resnet50.a1_in1k", "vgg16")


@pytest.fixture(scope="module")
def out(algonauts, weights, command, tmp_path_factory):
    weights(*MODELS)
    out = tmp_path_factory.mktemp("algonauts")
    inputs = f"--images={algonauts}/images", f"--brain={algonauts}/target_fmri.mat", f"--models={','.join(MODELS)}"
    run = command("run_sweep", *inputs, f"--out={out}", "--permutations=500", "--bootstrap=50")
    assert run.returncode == 0, run.stderr
    return out


@pytest.fixture
def joined(out, algonauts):
    """Each row of a reference file, with our columns beside it."""

    def join(ours, reference, keys):
        found = pd.read_csv(out / f"{ours}.csv").replace({MODELS[1]: "resnet50"})
        expected = pd.read_csv(algonauts / f"expected_{reference}.csv")
        return expected.merge(found, "left", keys.split(), suffixes=("_expected", ""))

    return join


def worst(table, *columns):
    return np.max([np.abs(table[name] - table[f"{name}_expected"]) for name in columns])


def test_every_score_matches_the_reference(joined):
    assert worst(joined("scores", "scores", "model layer region subject"), "r") < 1e-4


def test_rank_pooled_ceilings_match_the_reference(joined):
    assert worst(joined("ceilings", "ceilings", "region").query("pooling == 'rank'"), "lower", "upper") < 1e-5


def test_raw_pooled_ceilings_match_the_reference(algonauts, algonauts_rdms, lab, no_figures):
    inputs = {"images": algonauts / "images", "brain": algonauts / "target_fmri.mat"}
    lab.save("models", first=algonauts_rdms["IT"][0])
    found = lab.sweep(**inputs, pooling="raw", permutations=0, bootstrap=0).tables["ceilings"]
    expected = pd.read_csv(algonauts / "expected_ceilings.csv").query("pooling == 'raw'")
    assert worst(expected.merge(found, "left", "region", suffixes=("_expected", "")), "lower", "upper") < 1e-5


def test_each_subjects_best_layers_match_the_reference(joined):
    table = joined("best_layers", "best_layers", "model region subject")
    assert list(table["own_layer"]) == list(table["own_layer_expected"])
    assert list(table["loso_layer"]) == list(table["loso_layer_expected"])
    assert worst(table, "own_r", "loso_r") < 1e-4


def test_explained_variance_matches_the_reference(joined):
    table = joined("explained", "best_summary", "model region selection")
    assert worst(table, "mean_r", "explained") < 1e-4


def test_no_network_reaches_the_ceiling_although_the_subjects_agree(out):
    summary = pd.read_csv(out / "summary.csv")
    assert list(summary["layer"]) == ["layer4"] * 4 + ["pool4", "pool5"]
    assert set(summary["verdict"]) == {"below"}
    np.testing.assert_allclose(pd.read_csv(out / "ceilings.csv")["p_lower"], 1 / 501)
