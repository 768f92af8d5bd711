"""The settings of a synthesis batch."""

from dataclasses import dataclass

from ventrax import io

from .._config import Config, Location, Names, option

SMALLEST, LARGEST = 16, 1024
MAX_STEPS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class SynthesisConfig(Config):
    """Makes images that match each photograph's Gram matrices, up to a layer, within n x n regions."""

    images: Location = option(
        "A folder of photographs, a folder of category folders, or a CSV with the column path.", role="input"
    )
    model: str = option("The network, such as vgg19, vgg16 or vgg19@file.safetensors.", "vgg19")
    layers: Names = option(
        "The deepest layer matched, for each kind of synth. By default, pool1,pool2,pool4 or the network's like.", ()
    )
    grids: Names = option("Each n matches within n x n regions.", ("1", "2", "3", "4"))
    samples: int = option("How many of each kind, each from its own noise.", 1)
    size: int = option(f"The longer side in pixels, up to {LARGEST}; 0 keeps each photograph's own.", 256)
    optimizer: str = option("lbfgs, or adam as in Jagadeesh & Gardner.", "lbfgs")
    steps: int = option("The most steps for an image; 0 means 1,000 with lbfgs and 5,000 with adam.", 0)
    seed: int = option("The seed of the starting noise.", 0)
    background: int = option("The grey level, 0 to 255, under transparent pixels.", 128)

    def __post_init__(self) -> None:
        super().__post_init__()
        io.Fit(background=self.background)
        if not self.grids or not all(n.isascii() and n.isdigit() and n[0] != "0" for n in self.grids):
            raise io.InputError(f"--grids takes whole numbers from 1, such as 1,2,4, not {','.join(self.grids)!r}")
        if self.size and not SMALLEST <= self.size <= LARGEST:
            raise io.InputError(f"--size must be from {SMALLEST} to {LARGEST}, or 0, not {self.size}")
        if not 0 <= self.steps <= MAX_STEPS:
            raise io.InputError(f"--steps must be from 0 to {MAX_STEPS:,}, not {self.steps:,}")
        if self.samples < 1 or self.seed < 0:
            raise io.InputError("--samples must be at least 1, and --seed must not be negative")
