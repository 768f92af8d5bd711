"""`extract_features` and its store."""

import h5py
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ventrax import io, models, studies

NET = "resnet18@random"


@pytest.fixture
def extract(lab):
    defaults = {"images": lab.images, "out": lab.out, "models": NET, "layers": "maxpool"}
    return lambda **flags: studies.extract_features(studies.FeaturesConfig(**defaults | flags))


def test_stored_features_are_those_of_models_extract(lab, extract):
    names, layers = (NET, f"{NET}1"), ("bn1", "maxpool")
    table = extract(models=names, layers=layers, memory="1M").tables["layers"]
    assert list(table["units"]) == [802816, 200704] * 2
    for name in names:
        for layer, expected in models.extract(models.load(name, layers=layers), lab.paths, layers).items():
            assert_allclose(io.read_features(lab.out, name, layer), expected, atol=1e-6)
    assert io.read_features(lab.out / "features.h5", NET, "bn1").min() < 0


def test_each_image_of_a_category_keeps_its_own_labelled_row(lab, extract):
    for seed, name in enumerate(["cat/1", "cat/2", "dog/1"]):
        lab.draw(lab.folder / f"kinds/{name}.png", seed)
    extract(images=lab.folder / "kinds")
    with h5py.File(lab.out / "features.h5") as store:
        assert list(store["tables/images/id"].asstr()) == ["cat/1", "cat/2", "dog/1"]
        assert list(store["tables/images/condition"].asstr()) == ["cat", "cat", "dog"]
        rows = store["arrays"][store["tables/layers/array"].asstr()[0]]
        assert rows.shape == (3, 200704) and [axis.label for axis in rows.dims] == ["images", "units"]


def test_features_are_written_again_only_when_an_image_changes(lab, extract):
    extract()
    before, written = io.read_features(lab.out, NET, "maxpool"), (lab.out / "features.h5").stat().st_mtime_ns
    extract()
    assert (lab.out / "features.h5").stat().st_mtime_ns == written
    lab.draw(lab.paths[0], 99)
    extract()
    assert_array_equal((io.read_features(lab.out, NET, "maxpool") != before).any(axis=1), [True] + [False] * 8)


def test_other_layers_need_overwrite(lab, extract):
    extract()
    with pytest.raises(io.InputError, match="made with layers=maxpool, not bn1"):
        extract(layers="bn1")
    extract(layers="bn1", overwrite=True)
    with pytest.raises(io.InputError, match="unknown layer 'maxpool'; choose from 'bn1'"):
        io.read_features(lab.out, NET, "maxpool")


@pytest.mark.parametrize(
    ("flags", "complaint"), [({"models": ""}, "must name a network"), ({"shard": "1/2"}, "one job")]
)
def test_features_need_a_network_and_one_job(extract, flags, complaint):
    with pytest.raises(io.InputError, match=complaint):
        extract(**flags)
