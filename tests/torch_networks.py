"""torch's networks as oracles, under our layer names."""

import numpy as np
import torch

RESNET = {name: name for name in ("bn1", "maxpool", "layer1", "layer2.0", "layer2", "layer3", "layer4", "fc")}


def vgg_modules(pools, last_relu, dense):
    names = {f"pool{level}": f"features.{at}" for level, at in enumerate(pools, 1)}
    return {"conv1_1": "features.0", "relu1_2": "features.3", **names, **last_relu, **dense}


TIMM_DENSE = {"fc6": "pre_logits.fc1", "fc7": "pre_logits.fc2", "fc8": "head.fc"}
TORCHVISION_DENSE = {"fc6": "classifier.0", "relu6": "classifier.1", "fc7": "classifier.3", "fc8": "classifier.6"}


def activations(net, modules, pixels):
    """`{layer: [images, units]}` for uint8 pixels. Outputs are cloned, since an in-place ReLU would overwrite them."""
    x = (torch.from_numpy(pixels) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    found = {}
    for layer, path in modules.items():
        net.get_submodule(path).register_forward_hook(
            lambda _, __, out, layer=layer: found.update({layer: out.clone().flatten(1).numpy()})
        )
    with torch.inference_mode():
        net.eval()(x.permute(0, 3, 1, 2))
    return found


def randomise_norms(net):
    for module in net.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight.data, module.running_var):
                tensor.uniform_(0.5, 1.2)
            for tensor in (module.bias.data, module.running_mean):
                tensor.normal_(0, 0.2)
    return net


def worst_error(found, expected):
    """Over layers, relative to each layer's largest value."""
    assert found.keys() == expected.keys()
    return max(np.abs(found[layer] - values).max() / np.abs(values).max() for layer, values in expected.items())
