"""Joining RDMs to images, and telling subjects and regions apart."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

from ventrax import io

IMAGES = list("abcde")
SHUFFLE = [3, 0, 4, 2, 1]  # not its own inverse
FILED = ["face/01", "face/02", "house/01", "house/02", "tool/01"]


@pytest.fixture
def shuffled(squares):
    return squares[:, SHUFFLE][:, :, SHUFFLE]


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, IMAGES),
        (IMAGES, [name.encode() for name in IMAGES]),
        (IMAGES, [f"stimuli/{name}.JPG " for name in IMAGES]),
        ([f"stimuli/{name}" for name in IMAGES], IMAGES),
        (FILED, [f"C:/lab/{name}.png".replace("/", "\\") for name in FILED]),
        ([f"caf\u00e9 {name}" for name in IMAGES], [f"cafe\u0301 {name}" for name in IMAGES]),
        ([f"cafe\u0301 {name}" for name in IMAGES], [f"caf\u00e9 {name}" for name in IMAGES]),
        (["007", "7", "NA", "=1+1", "../up"], ["007", "7", "NA", "=1+1", "../up"]),
        (["08", "09", "10", "11", "12"], [8.0, 9.0, 10.0, 11.0, 12.0]),
        (["s/2", "s/5", "s/4", "s/1", "s/3"], [2, 5, 4, 1, 3]),  # saved as 1 to 5, which here are names
    ],
)
def test_labelled_conditions_are_joined_by_name(npz, rdms, shuffled, images, labels):
    for array in (shuffled, [squareform(square) for square in shuffled]):
        brain = io.read_brain(npz(IT=array, conditions=np.array(labels)[SHUFFLE]), images)
        assert_array_equal(brain.regions["IT"].rdms, rdms)
        assert brain.notes == ()


def test_the_names_of_label_arrays_ignore_case(npz, rdms, shuffled):
    path = npz(IT=shuffled, Conditions=np.array(IMAGES)[SHUFFLE], SUBJECTS=["x", "y", "z"])
    region = io.read_brain(path, IMAGES).regions["IT"]
    assert_array_equal(region.rdms, rdms)
    assert region.subjects == ("x", "y", "z")


@pytest.mark.parametrize("labels", [{}, {"conditions": [1, 2, 3, 4, 5]}])
def test_unnamed_conditions_are_joined_by_order_with_a_notice(npz, rdms, labels):
    brain = io.read_brain(npz(IT=rdms, **labels), IMAGES)
    assert_array_equal(brain.regions["IT"].rdms, rdms)
    assert (brain.conditions, brain.regions["IT"].subjects) == (tuple(IMAGES), ("1", "2", "3"))
    assert "joined to the images by order" in brain.notes[0]


def test_without_images_the_first_file_gives_the_order(npz, rdms, shuffled):
    files = [npz("one", V1=rdms, conditions=IMAGES), npz("two", IT=shuffled, conditions=np.array(IMAGES)[SHUFFLE])]
    brain = io.read_brain(files)
    assert brain.conditions == tuple(IMAGES)
    assert_array_equal(brain.regions["IT"].rdms, rdms)


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (IMAGES, list("abcdx"), "5 condition labels .* 5; labels that match no image: 'x'; .* without a label: 'e'"),
        (list("abcdef"), IMAGES, "5 condition labels .* 6; images without a label: 'f'"),
        (list("abcd"), IMAGES, "5 condition labels .* 4; labels that match no image: 'e'"),
        (IMAGES, list("abcdd"), "labelled twice: 'd'"),
        (FILED, ["01", *FILED[1:]], "match several: '01'"),
        ([*"abcd", "left/e"], [*"abcd", "right/e"], "match no image: 'right/e'"),
    ],
)
def test_labels_that_do_not_match_are_refused_with_counts_and_names(npz, rdms, images, labels, cause):
    with pytest.raises(io.InputError, match=rf"brain\.npz: .*{cause}"):
        io.read_brain(npz(IT=rdms, conditions=labels), images)


def test_arrays_that_fit_are_regions_and_the_others_are_listed(npz, rdms):
    brain = io.read_brain(npz(V1_RDMs=rdms, IT=rdms + 1, mask=np.ones((7, 7)), tr=2.0), IMAGES)
    assert list(brain.regions) == ["V1", "IT"]
    assert_array_equal(brain.regions["IT"].rdms, rdms + 1)
    assert "skipped 'mask (7, 7)', 'tr ()'" in brain.notes[0]


def test_if_no_array_fits_the_error_lists_names_and_shapes(npz, squares):
    with pytest.raises(io.InputError, match=r"no array holds RDMs of 6 conditions; found 'IT \(3, 5, 5\)'"):
        io.read_brain(npz(IT=squares), list("abcdef"))


def test_regions_are_picked_and_ordered_and_the_rest_go_unchecked(npz, rdms):
    path = npz(V1=rdms, IT=rdms + 1, mean=rdms.mean(axis=0), flat=rdms * 0, subjects=["x", "y", "z"])
    assert list(io.read_brain(path, IMAGES, regions=["IT", "V1"]).regions) == ["IT", "V1"]
    with pytest.raises(io.InputError, match=r"unknown region 'it' \(did you mean 'IT'"):
        io.read_brain(path, IMAGES, regions=["it"])
    with pytest.raises(io.InputError, match="'mean': 1 RDMs, but 3 subjects are named"):
        io.read_brain(path, IMAGES)


def test_two_variables_never_merge_into_one_region(npz, rdms):
    brain = io.read_brain(npz(IT=rdms, IT_RDMs=rdms + 1), IMAGES)
    assert {name: len(region.subjects) for name, region in brain.regions.items()} == {"IT": 3, "IT_RDMs": 3}


def test_one_file_a_subject_lets_a_subject_lack_a_region(npz, rdms, tmp_path):
    npz("sub10", IT=rdms[2], V1=rdms[2] + 1)
    npz("sub2", IT=rdms[1])
    npz("sub1", IT=rdms[0], V1=rdms[0] + 1)
    brain = io.read_brain(tmp_path, IMAGES)
    assert [region.subjects for region in brain.regions.values()] == [("sub1", "sub2", "sub10"), ("sub1", "sub10")]
    assert_array_equal(brain.regions["V1"].rdms, rdms[[0, 2]] + 1)
    assert brain.paired


def test_unnamed_subjects_are_paired_only_if_their_numbers_agree(npz, rdms):
    assert io.read_brain(npz(IT=rdms, V1=rdms), IMAGES).paired
    assert not io.read_brain(npz(IT=rdms, V1=rdms[:2]), IMAGES).paired


def test_a_subject_twice_is_refused_within_a_file_and_across_files(npz, rdms):
    twice = npz(IT=rdms, subjects=["x", "y", "x"])
    scans = [npz(scan, IT=rdm, subjects=["x"]) for scan, rdm in zip(("day1", "day2"), rdms, strict=False)]
    for source in (twice, scans):
        with pytest.raises(io.InputError, match="subject 'x' appears twice"):
            io.read_brain(source, IMAGES)


def test_a_file_given_twice_does_not_double_its_subjects(npz, rdms, tmp_path):
    with pytest.raises(io.InputError, match=r"brain\.npz: given twice"):
        io.read_brain([npz(IT=rdms), tmp_path], IMAGES)


def test_groups_of_unnamed_subjects_are_not_pooled(npz, rdms):
    with pytest.raises(io.InputError, match="name the subjects"):
        io.read_brain([npz("one", IT=rdms), npz("two", IT=rdms)], IMAGES)


def test_a_file_can_declare_itself_simulated(npz, rdms):
    assert io.read_brain(npz(IT=rdms, simulated=True), IMAGES).simulated
    assert not io.read_brain(npz(IT=rdms), IMAGES).simulated


def test_model_rdms_are_joined_by_name_and_may_be_boolean(npz, rdms, shuffled):
    path = npz(shape=shuffled, far=shuffled[0] > 1.5, conditions=np.array(IMAGES)[SHUFFLE])
    models, notes = io.read_model_rdms(path, IMAGES)
    assert_array_equal(models["shape"], rdms)
    assert_array_equal(models["far"], rdms[:1] > 1.5)
    assert notes == []


def test_two_model_rdms_of_one_name_are_refused(npz, rdms):
    with pytest.raises(io.InputError, match="'shape': a second model RDM"):
        io.read_model_rdms([npz("one", shape=rdms[0]), npz("two", shape=rdms[1])], IMAGES)
