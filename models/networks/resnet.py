"""ResNets (He et al. 2016), with the stride of a bottleneck on its 3 x 3 convolution, as torchvision trains them."""

from flax import nnx
from jaxtyping import Array

from .._layers import CLASSES, Conv, Linear, MaxPool, global_average, identity, relu
from .._network import Steps


class Block(nnx.Module):
    """relu(branch(x) + x), the shortcut being projected where the shape changes."""

    def __init__(self, key: str, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            shapes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        else:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.branch = nnx.List(
            [Conv(f"{key}.conv{at}", *shape, norm=f"{key}.bn{at}") for at, shape in enumerate(shapes, 1)]
        )
        projection = Conv(f"{key}.downsample.0", inputs, self.outputs, 1, stride, norm=f"{key}.downsample.1")
        self.shortcut = identity if inputs == self.outputs else projection

    def __call__(self, x: Array) -> Array:
        *hidden, last = self.branch
        y = x
        for conv in hidden:
            y = relu(conv(y))
        return relu(last(y) + self.shortcut(x))


def resnet(depths: tuple[int, ...], bottleneck: bool) -> list[Steps]:
    stages: list[Steps] = [{"bn1": Conv("conv1", 3, 64, 7, 2, norm="bn1"), "relu": relu, "maxpool": MaxPool(3, 2, 1)}]
    channels = 64
    for level, depth in enumerate(depths):
        layer, steps = f"layer{level + 1}", Steps()
        for at in range(depth):
            block = Block(f"{layer}.{at}", channels, 64 * 2**level, 2 if level and not at else 1, bottleneck)
            steps[f"{layer}.{at}"], channels = block, block.outputs
        stages.append(steps | {layer: identity})
    return [*stages, {"avgpool": global_average}, {"fc": Linear(("fc",), channels, CLASSES)}]


def resnet18() -> list[Steps]:
    return resnet((2, 2, 2, 2), bottleneck=False)


def resnet50() -> list[Steps]:
    return resnet((3, 4, 6, 3), bottleneck=True)


def resnet101() -> list[Steps]:
    return resnet((3, 4, 23, 3), bottleneck=True)
