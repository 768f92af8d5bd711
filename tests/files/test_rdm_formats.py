"""MATLAB and NumPy files, as labs save them."""

import pickle
import struct

import h5py
import hdf5storage
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from ventrax import io

IMAGES = ["ant", "bee", "café", "d", "eel"]


def cell(items):
    return np.fromiter(items, object)


def struct_array(shape, **fields):
    """Fields are listed in row-major order."""
    array = np.empty(shape, [(name, object) for name in fields])
    for name, items in fields.items():
        array[name] = cell(items).reshape(shape)
    return array


def test_matlab_arrays_come_back_in_matlabs_axis_order(mat, rng):
    rdms = rng.uniform(1, 2, (10, 10))  # a transposed reading would fit too
    assert_array_equal(io.read_brain(mat(IT=rdms), IMAGES, subject_axis="first").regions["IT"].rdms, rdms)


def test_matlab_cells_of_text_name_the_axes(mat, rdms, squares):
    path = mat(IT=squares.T[::-1, ::-1], conditions=cell(IMAGES[::-1]), subjects=cell(["007", "NA", "z"]))
    region = io.read_brain(path, IMAGES).regions["IT"]
    assert_array_equal(region.rdms, rdms)
    assert region.subjects == ("007", "NA", "z")


def test_a_padded_char_matrix_names_conditions(tmp_path, rdms, squares):
    savemat(tmp_path / "a.mat", {"IT": squares[:, ::-1, ::-1], "conditions": IMAGES[::-1]})
    assert_array_equal(io.read_brain(tmp_path / "a.mat", IMAGES).regions["IT"].rdms, rdms)


def test_a_cell_array_holds_subjects_and_an_empty_cell_is_an_absent_one(mat, rdms, squares):
    brain = io.read_brain(mat(V1=cell(squares), IT=cell([squares[0], np.empty((0, 0)), squares[2]])), IMAGES)
    assert_array_equal(brain.regions["V1"].rdms, rdms)
    assert_array_equal(brain.regions["IT"].rdms, rdms[[0, 2]])
    assert brain.regions["IT"].subjects == ("1", "3")


def test_a_table_of_cells_is_not_flattened_into_subjects(mat, squares):
    with pytest.raises(io.InputError, match=r"found 'rdms \(2, 3\)'"):
        io.read_brain(mat(rdms=cell([*squares, *squares]).reshape(2, 3)), IMAGES)


@pytest.mark.parametrize("shape", [(1, 6), (2, 3), (2, 1, 3)])
def test_the_rsa_toolbox_struct_array_gives_every_region_and_subject(mat, rdms, squares, shape):
    names = [f"{region} | {subject} | Session: 1" for region in ("V1", "hIT") for subject in ("BE", "KO", "SN")]
    array = struct_array(shape, RDM=[*squares, *(2 * squares)], name=names, color=[np.ones(3)] * 6)
    regions = io.read_brain(mat(RDMs=array), IMAGES).regions
    assert {name: region.subjects for name, region in regions.items()} == dict.fromkeys(
        ["V1", "hIT"], ("BE", "KO", "SN")
    )
    assert_array_equal([regions["V1"].rdms, regions["hIT"].rdms], [rdms, 2 * rdms])


def test_two_toolbox_sessions_of_one_subject_are_refused(mat, squares):
    array = struct_array((1, 2), RDM=squares[:2], name=["IT | BE | Session: 1", "IT | BE | Session: 2"])
    with pytest.raises(io.InputError, match="subject 'BE' appears twice"):
        io.read_brain(mat(RDMs=array), IMAGES)


def test_named_rdms_in_structs_are_models(mat, rdms, squares):
    path = mat(many=struct_array((1, 2), rdm=squares[:2], name=["a", "b"]), one={"RDM": squares[2], "name": "c"})
    models, _ = io.read_model_rdms(path, IMAGES)
    assert_array_equal(np.concatenate([models[name] for name in "abc"]), rdms)


def test_a_struct_array_of_subjects_has_a_region_a_field(mat, rdms, squares):
    path = mat(subjects=struct_array((1, 3), V1=squares, IT=2 * squares))
    assert_array_equal(io.read_brain(path, IMAGES).regions["IT"].rdms, 2 * rdms)


def test_labels_inside_a_struct_are_used_for_that_struct_alone(mat, rdms, squares):
    data = {"IT": squares[:, ::-1, ::-1], "conditions": cell(IMAGES[::-1])}
    path = mat(data=data, V1=squares, cfg={"conditions": cell(["rest", "task"]), "tr": 2.0})
    regions = io.read_brain(path, IMAGES).regions
    assert_array_equal([regions["IT"].rdms, regions["V1"].rdms], [rdms, rdms])


def test_fields_of_one_name_in_two_structs_are_two_regions(mat, rdms):
    regions = io.read_brain(mat(left={"V1": rdms}, right={"V1": 2 * rdms}), IMAGES).regions
    assert list(regions) == ["left.V1", "right.V1"]
    assert_array_equal(regions["right.V1"].rdms, 2 * rdms)


def v5_string_array(name):
    """A MATLAB object as v5 stores it: its name, its class, and a reference into a private workspace."""

    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("=II", kind, 0)) + b"".join(parts))

    reference = matrix(13, element(5, struct.pack("=ii", 6, 1)), element(1, b""), element(6, bytes(24)))
    return matrix(17, element(1, name), element(1, b"MCOS"), element(1, b"string"), reference)


def test_a_v5_string_array_of_conditions_is_refused_not_ignored(tmp_path, rdms):
    savemat(path := tmp_path / "a.mat", {"IT": rdms})
    clean = path.read_bytes()
    path.write_bytes(clean + v5_string_array(b"remark"))
    assert_array_equal(io.read_brain(path, IMAGES).regions["IT"].rdms, rdms)
    path.write_bytes(clean + v5_string_array(b"conditions") + v5_string_array(b"remark"))
    with pytest.raises(io.InputError, match=r"save it as cellstr\(conditions\)"):
        io.read_brain(path, IMAGES)


@pytest.mark.parametrize("kind", ["string", "categorical"])
def test_a_v73_object_of_conditions_is_refused(tmp_path, rdms, kind):
    variables = {"IT": rdms, "conditions": np.arange(6, dtype=np.uint32)}
    hdf5storage.savemat(path := str(tmp_path / "a.mat"), variables, store_python_metadata=False)
    with h5py.File(path, "r+") as file:
        file["conditions"].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_object_decode=3)
    with pytest.raises(io.InputError, match=r"save it as cellstr\(conditions\)"):
        io.read_brain(path, IMAGES)


def test_the_algonauts_file_equals_its_raw_hdf5_values(algonauts, algonauts_rdms):
    images = io.read_images(algonauts / "images")
    assert images.conditions == tuple(f"image_{number:02}" for number in range(1, 93))
    for conditions in (images.conditions, None):
        regions = io.read_brain(algonauts / "target_fmri.mat", conditions).regions
        assert list(regions) == ["EVC", "IT"]
        for name, region in regions.items():
            assert region.rdms.shape == (15, 4186)
            assert_allclose(region.rdms, algonauts_rdms[name], rtol=1e-12)


def test_an_unnamed_array_is_named_after_its_file(tmp_path, rdms):
    np.save(tmp_path / "V1_RDMs.npy", rdms)
    np.savez(tmp_path / "IT.npz", 2 * rdms)
    (tmp_path / "._IT.npz").touch()
    (tmp_path / "README.txt").touch()
    regions = io.read_brain(tmp_path, IMAGES).regions
    assert list(regions) == ["IT", "V1"]
    assert_array_equal([regions["V1"].rdms, regions["IT"].rdms], [rdms, 2 * rdms])


def test_a_list_of_files_may_be_longer_than_a_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"subject{number}.mat" for number in range(30)]
    for name in names:
        (tmp_path / name).touch()
    assert list(map(str, io.brain_files(", ".join(names)))) == names


@pytest.mark.parametrize(("name", "cause"), [("b.mat", "no such file"), ("a.txt", "expected .mat"), ("", "expected")])
def test_a_path_without_rdm_files_is_refused(tmp_path, name, cause):
    (tmp_path / "a.txt").touch()
    with pytest.raises(io.InputError, match=cause):
        io.read_brain(tmp_path / name, IMAGES)


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_a_truncated_file_is_an_error_that_names_it(mat, npz, tmp_path, squares, share):
    np.save(tmp_path / "brain.npy", squares)
    for path in (mat(IT=squares), npz(IT=squares), tmp_path / "brain.npy"):
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(io.InputError, match=f"{path.name}: cannot be read"):
            io.read_brain(path, IMAGES)


class Telltale:
    """Leaves a file behind if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_pickle_is_ever_loaded(npz, tmp_path, rdms):
    objects = cell([Telltale(tmp_path / "unpickled")])
    np.save(tmp_path / "array.npy", objects)
    bare = [tmp_path / f"bare.{suffix}" for suffix in ("npy", "npz", "mat")]
    for path in bare:
        path.write_bytes(pickle.dumps(objects))
    for path in (tmp_path / "array.npy", npz("only", IT=objects), npz("labels", IT=rdms, conditions=objects), *bare):
        with pytest.raises(io.InputError, match="cannot be read" if path.suffix == ".mat" else "never loaded"):
            io.read_brain(path, IMAGES)
    assert list(io.read_brain(npz(IT=rdms, extra=objects), IMAGES).regions) == ["IT"]
    assert not (tmp_path / "unpickled").exists()
