"""The table of networks, and what a name given to `--models` stands for. Imports no JAX."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ventrax import io

from ._sources import hub_digest, hub_file

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Architecture(NamedTuple):
    """A row of the table. `build` is `file:function` under `networks/`."""

    build: str
    weights: str
    reference: str
    size: int = 224
    normalisation: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET


NETWORKS = {
    "resnet18": Architecture("resnet:resnet18", "timm/resnet18.tv_in1k", "He et al., 2016"),
    "resnet50": Architecture("resnet:resnet50", "timm/resnet50.tv_in1k", "He et al., 2016"),
    "resnet101": Architecture("resnet:resnet101", "timm/resnet101.tv_in1k", "He et al., 2016"),
    "vgg16": Architecture("vgg:vgg16", "timm/vgg16.tv_in1k", "Simonyan & Zisserman, 2015"),
    "vgg19": Architecture("vgg:vgg19", "timm/vgg19.tv_in1k", "Simonyan & Zisserman, 2015"),
}


@dataclass(frozen=True)
class Model:
    """An architecture and its weights.

    Attributes:
        name: The text that was given.
        family: Its key in `NETWORKS`.
        source: Where the weights come from, in words.
        file: The weights on disk, or `None` for random ones.
        seed: The seed of random weights.
        digest: A hash of the weights' content.
    """

    name: str
    family: str
    source: str
    file: Path | None
    seed: int
    digest: str

    @property
    def architecture(self) -> Architecture:
        return NETWORKS[self.family]

    @property
    def description(self) -> dict[str, object]:
        """What a store records of it."""
        weights = {"weights": self.source, "digest": self.digest, "random": self.file is None}
        known = {"size": self.architecture.size, "reference": self.architecture.reference}
        return {"name": self.name, "family": self.family} | weights | known


def resolve(name: str) -> Model:
    """Finds the weights of `network`, `network@owner/repository`, `network@path` or `network@random`.

    Weights that are not in the Hugging Face cache are downloaded.
    """
    family, at, source = name.partition("@")
    io.choose(family, NETWORKS, "network")
    if random := re.fullmatch(r"random(\d*)", source):
        seed = int(random[1] or 0)
        return Model(name, family, f"random weights, seed {seed}", None, seed, f"random {seed}")
    if at and (path := Path(source).expanduser()).is_file():
        return Model(name, family, path.name, path, 0, io.file_digest(path))
    repository = source if at else NETWORKS[family].weights
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository) or repository.endswith((".safetensors", ".pth", ".pt")):
        raise io.InputError(f"{name}: {source!r} is not a file, a Hugging Face repository (owner/name) or 'random'")
    file = hub_file(repository, family)
    return Model(name, family, repository, file, 0, hub_digest(file))
