"""Stored permutation tests against the engine's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ventrax import engine, io, studies


@pytest.fixture
def study(lab, monkeypatch, rng):
    """Weak models, so that p depends on every draw, in blocks of 64 draws."""
    monkeypatch.setattr("ventrax.studies._permutation_study.FEWEST_DRAWS", 64)
    monkeypatch.setattr("ventrax.studies._permutation_study.MOST_DRAWS", 64)
    lab.rdms = rng.random((3, lab.rdms.shape[1]))
    return lambda **options: studies.permutation_study(lab.rdms, lab.brain, out=lab.out, **options)


def assert_same(found, expected):
    for name, values in expected._asdict().items():
        if values is None or name in ("draws", "exact"):
            assert repr(getattr(found, name)) == repr(values)
        else:
            assert_allclose(getattr(found, name), values, atol=0 if name.startswith("p") else 1e-5, err_msg=name)


@pytest.mark.parametrize(
    "options",
    [
        {"keep_null": False},
        {"keep_null": True, "seed": 4, "groups": ["b", "a", "b"]},
        {"keep_null": True, "method": "pearson", "control": np.arange(36.0)},
    ],
)
def test_a_study_equals_the_engines_test_both_computed_and_read_back(lab, study, options):
    expected = engine.permutation_test(lab.rdms, lab.brain, n=200, **options)
    assert_same(study(n=200, **options), expected)
    units = lab.units()
    assert_same(study(n=200, **options), expected)
    assert len(units) == 4 and lab.units() == units


@pytest.mark.parametrize("lab", [5], indirect=True)
def test_an_exact_test_is_one_block(lab, study):
    found = study(n=200)
    assert (found.exact, found.draws, len(lab.units())) == (True, 120, 1)
    assert_same(found, engine.permutation_test(lab.rdms, lab.brain, n=200, keep_null=False))


def test_an_interrupted_study_goes_on_from_its_last_block(lab, study, monkeypatch):
    real, starts = engine.permutation_test, []

    def interrupted_once(*, start, **options):
        starts.append(start)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return real(start=start, **options)

    monkeypatch.setattr(engine, "permutation_test", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        study(n=200)
    assert_same(study(n=200), real(lab.rdms, lab.brain, n=200, keep_null=False))
    assert starts == [0, 64, 128, 128, 192]


@pytest.mark.parametrize("shards", [["0/2", "1/2"], [(1, 2), (2, 2)]])
def test_shards_counted_from_0_or_1_cover_every_block_once(lab, study, shards):
    for done, shard in enumerate(shards, 1):
        assert study(n=200, shard=shard) is None
        assert len(lab.units()) == 2 * done and not lab.files()
    units = lab.units()
    assert_same(study(n=200), engine.permutation_test(lab.rdms, lab.brain, n=200, keep_null=False))
    assert lab.units() == units


def test_a_larger_n_builds_on_a_finished_study(lab, study):
    study(n=128)
    units = lab.units()
    assert_same(study(n=256), engine.permutation_test(lab.rdms, lab.brain, n=256, keep_null=False))
    assert units.items() < lab.units().items() and len(lab.units()) == 4
    assert io.read_results(lab.out).arrays["draws"] == 256


def test_fewer_draws_other_settings_or_other_data_need_overwrite(lab, study):
    study(n=128)
    for options, changed in [({"n": 64}, "n=128"), ({"n": 256, "seed": 1}, "seed=0")]:
        with pytest.raises(io.InputError, match=f"made with {changed}"):
            study(**options)
    lab.rdms = lab.rdms[::-1]
    with pytest.raises(io.InputError, match="made with data="):
        study(n=128)
    assert_same(study(n=128, overwrite=True), engine.permutation_test(lab.rdms, lab.brain, n=128, keep_null=False))
