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


@pytest.fixture(scope="session")
def weights():
    """Skips a test whose real weights are neither cached nor reachable."""
    from ventrax import io, models

    def require(*names):
        try:
            return [models.resolve(name) for name in names]
        except io.InputError as error:
            pytest.skip(str(error))

    return require


@pytest.fixture(scope="session")
def pictures():
    """Seven smooth, coloured pictures, uint8 `[7, 224, 224, 3]`."""
    from PIL import Image

    coarse = np.random.default_rng(1).integers(0, 256, (7, 20, 20, 3), dtype=np.uint8)
    return np.stack([Image.fromarray(x).resize((224, 224), Image.Resampling.BICUBIC) for x in coarse])
