import hdf5storage
import numpy as np
import pytest
import scipy.io


@pytest.fixture
def rdms(rng):
    """Three subjects' condensed RDMs of five conditions."""
    return rng.uniform(1, 2, (3, 10))


@pytest.fixture
def squares(rdms):
    from scipy.spatial.distance import squareform

    return np.stack([squareform(rdm) for rdm in rdms])


@pytest.fixture
def npz(tmp_path):
    def save(name="brain", /, **variables):
        np.savez(tmp_path / f"{name}.npz", **variables)
        return tmp_path / f"{name}.npz"

    return save


@pytest.fixture(params=["v5", "v7.3"])
def mat(request, tmp_path):
    def save(**variables):
        path = tmp_path / "brain.mat"
        if request.param == "v5":
            scipy.io.savemat(path, variables, do_compression=True)
        else:
            hdf5storage.savemat(str(path), variables, store_python_metadata=False, truncate_existing=True)
        return path

    return save
