"""`python -m ventrax.studies.demo`: a sweep that needs no data.

It draws artificial objects, simulates subjects from a truth that is not a network, and sweeps the real ResNet-18.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ventrax import studies

from ._config import Config, Location, option

if TYPE_CHECKING:
    from ventrax.io import Results


@dataclass(frozen=True, kw_only=True)
class DemoConfig(Config):
    """Sweeps ResNet-18 against simulated subjects who view artificial objects."""

    out: Location = option(
        "The folder for the images, the simulated data and the results.", "out/demo", role="resource"
    )


def demo(config: DemoConfig) -> "Results | None":
    from ._simulation import REGIONS, write_simulated_study

    images, brain, truth = write_simulated_study(config.out)
    shared = config.values("setting", "resource")
    return studies.sweep(studies.SweepConfig(images=images, brain=brain, model_rdms=truth, regions=REGIONS, **shared))


if __name__ == "__main__":
    studies.run_command(DemoConfig, lambda: demo)
