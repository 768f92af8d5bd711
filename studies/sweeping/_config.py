"""The settings of a sweep."""

from dataclasses import dataclass

from ventrax import io

from .._config import Names, NetworkConfig, option

MAX_DRAWS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class SweepConfig(NetworkConfig):
    """Scores each layer of each network against each subject's RDM in each brain region."""

    brain: Names = option(
        "RDMs in .mat, .npz or .npy files, one variable a region: a file, a comma-separated list or a folder.",
        role="input",
    )
    regions: Names = option("The regions to use, from early to late. Three or more give the hierarchy test.", ())
    subject_axis: str = option("first or last, for brain arrays whose shape can be read both ways.", "")
    model_rdms: Names = option(
        "Files of RDMs to score beside the networks, one variable a model. With --models= they run alone.",
        (),
        role="input",
    )
    control: Names = option(
        "Files of RDMs to partial out (with spearman or pearson). Only their linear effect goes; see docs/methods.md.",
        (),
        role="input",
    )
    metric: str = option(
        "The distance between a layer's patterns: euclidean, correlation, cosine or poisson.", "euclidean"
    )
    zscore: bool = option("Z-score each pattern across its units.", True)
    compare: str = option(
        "How RDMs are compared: spearman, pearson, cosine, tau_a, rho_a, whitened_cosine, whitened_pearson or cka.",
        "spearman",
    )
    pooling: str = option("How the noise ceiling averages subjects: rank (on one scale) or raw.", "rank")
    permutations: int = option("Relabellings of the conditions, for p values; 0 for none.", 10_000)
    bootstrap: int = option("Samples of subjects and conditions, for intervals; 0 for none.", 1_000)
    margin: float = option("A model reaches the ceiling if it is shown to be within this share of it.", 0.1)
    seed: int = option("The seed of the permutations and the bootstrap.", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.models and not self.model_rdms:
            raise io.InputError("give --models or --model_rdms")
        for name in ("permutations", "bootstrap"):
            if not 0 <= getattr(self, name) <= MAX_DRAWS:
                raise io.InputError(f"--{name} must be from 0 to {MAX_DRAWS:,}, not {getattr(self, name):,}")
        if self.seed < 0:
            raise io.InputError(f"--seed must not be negative, and is {self.seed}")
        if not 0 <= self.margin < 1:
            raise io.InputError(f"--margin must be at least 0 and below 1, not {self.margin}")
