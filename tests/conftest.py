from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def algonauts():
    folder = ROOT.parent / "shared" / "data" / "algonauts92"
    if not folder.is_dir():
        pytest.skip("the Algonauts data is not in ../shared/data/algonauts92")
    return folder


@pytest.fixture(scope="session")
def algonauts_rdms(algonauts):
    import h5py

    with h5py.File(algonauts / "target_fmri.mat") as file:
        return {name: file[f"{name}_RDMs"][()].T[:, *np.triu_indices(92, 1)] for name in ("EVC", "IT")}


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Cuts even small inputs into many blocks."""
    monkeypatch.setattr("ventrax.engine._blocks.CPU_BLOCK", 2**7)
    monkeypatch.setattr("ventrax.engine._blocks.ACCELERATOR_BLOCK", 2**7)
