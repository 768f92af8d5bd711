"""A network as a sequence of named steps."""

from collections.abc import Callable, Collection, Sequence

from flax import nnx
from jaxtyping import Array

from ventrax import io

Steps = dict[str, Callable[[Array], Array]]


class Stage(nnx.Module):
    """Steps that are compiled together. The last one is a default layer."""

    def __init__(self, steps: Steps) -> None:
        self.names = tuple(steps)
        self.steps = nnx.List(list(steps.values()))

    def __call__(self, x: Array, layers: Collection[str]) -> tuple[Array, dict[str, Array]]:
        """The stage's output, and those of its steps that are among `layers`."""
        outputs = {}
        for name, step in zip(self.names, self.steps, strict=True):
            x = step(x)
            if name in layers:
                outputs[name] = x
        return x, outputs


class Network(nnx.Module):
    """A Flax module whose every step has a name.

    Attributes:
        name: The text from which it was loaded.
        size: The side of its square input, in pixels.
    """

    def __init__(self, name: str, size: int, stages: Sequence[Steps]) -> None:
        self.name, self.size = name, size
        self.stages = nnx.List([Stage(steps) for steps in stages])

    @property
    def layers(self) -> tuple[str, ...]:
        """Every layer that can be asked for, from first to last."""
        return tuple(name for stage in self.stages for name in stage.names)

    @property
    def default_layers(self) -> tuple[str, ...]:
        return tuple(stage.names[-1] for stage in self.stages)

    def select(self, layers: str | Sequence[str] | None) -> tuple[str, ...]:
        """The given layers, checked and in the network's order; by default, its default ones."""
        if not layers:
            return self.default_layers
        known = self.layers
        asked = [layers] if isinstance(layers, str) else layers
        chosen = {io.choose(layer, known, f"layer of {self.name}") for layer in asked}
        return tuple(layer for layer in known if layer in chosen)

    def stages_to(self, layers: Collection[str]) -> list[Stage]:
        """The stages that must run to give these layers."""
        stages = list(self.stages)
        return stages[: 1 + max(at for at, stage in enumerate(stages) if set(stage.names) & set(layers))]

    def __call__(self, images: Array, layers: Sequence[str] | None = None) -> dict[str, Array]:
        """`[images, size, size, 3]`, uint8 or from 0 to 1, to each layer's output, channels last."""
        layers = self.select(layers)
        outputs: dict[str, Array] = {}
        for stage in self.stages_to(layers):
            images, found = stage(images, layers)
            outputs |= found
        return outputs
