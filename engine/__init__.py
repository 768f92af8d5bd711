"""Kernels and their host loops: arrays in, arrays out.

An RDM is condensed, in the order of SciPy's `pdist`, on the last axis. Leading axes are batch axes and broadcast.
"""

from .rsa._bootstrap import Bootstrap, bootstrap
from .rsa._ceiling import POOLINGS, NoiseCeiling, noise_ceiling
from .rsa._compare import compare
from .rsa._draws import permutations
from .rsa._fdr import fdr
from .rsa._hierarchy import best_layers, correspondence, explained_variance, verdict
from .rsa._intervals import Interval
from .rsa._mds import mds
from .rsa._methods import METHODS
from .rsa._metrics import METRICS
from .rsa._noise import noise_covariance
from .rsa._permutation import PermutationTest, is_exact, join_tests, permutation_test
from .rsa._permuted_ceiling import PermutedCeiling, join_ceilings, permuted_ceiling
from .rsa._rdm import rdm
from .synthesis._optimisers import OPTIMIZERS
from .synthesis._search import Search
from .synthesis._synthesize import MAX_GRID, Synths, batch_size, gram_loss, synthesize

__all__ = [
    "MAX_GRID",
    "METHODS",
    "METRICS",
    "OPTIMIZERS",
    "POOLINGS",
    "Bootstrap",
    "Interval",
    "NoiseCeiling",
    "PermutationTest",
    "PermutedCeiling",
    "Search",
    "Synths",
    "batch_size",
    "best_layers",
    "bootstrap",
    "compare",
    "correspondence",
    "explained_variance",
    "fdr",
    "gram_loss",
    "is_exact",
    "join_ceilings",
    "join_tests",
    "mds",
    "noise_ceiling",
    "noise_covariance",
    "permutation_test",
    "permutations",
    "permuted_ceiling",
    "rdm",
    "synthesize",
    "verdict",
]
