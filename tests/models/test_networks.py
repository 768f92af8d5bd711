import jax
import numpy as np
import pytest
import timm
import torch
import torchvision
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.torch_networks import (
    RESNET,
    TIMM_DENSE,
    TORCHVISION_DENSE,
    activations,
    randomise_norms,
    vgg_modules,
    worst_error,
)
from ventrax import io, models
from ventrax.models import _convolution

VGG16 = vgg_modules((4, 9, 16, 23, 30), {"relu5_3": "features.29"}, TIMM_DENSE)
VGG19 = vgg_modules((4, 9, 18, 27, 36), {"relu5_4": "features.35"}, TORCHVISION_DENSE)


@pytest.fixture(scope="module")
def small():
    return models.load("resnet18@random")


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "resnet50@timm/resnet50.a1_in1k", "vgg16"])
def test_real_weights_give_torchs_activations(weights, pictures, name):
    (model,) = weights(name)
    oracle = timm.create_model(model.family)
    oracle.load_state_dict(load_file(model.file))
    modules = VGG16 if name == "vgg16" else RESNET | {"avgpool": "global_pool"}
    found = models.extract(models.load(name), pictures[:3], list(modules))
    assert worst_error(found, activations(oracle, modules, pictures[:3])) < 1e-4


@pytest.mark.parametrize(("family", "modules"), [("resnet101", RESNET | {"avgpool": "avgpool"}), ("vgg19", VGG19)])
def test_a_saved_torchvision_network_gives_its_activations(tmp_path, pictures, family, modules):
    torch.manual_seed(0)
    oracle = randomise_norms(torchvision.models.get_model(family, num_classes=17))
    save_file(oracle.state_dict(), path := tmp_path / "own.safetensors")
    found = models.extract(models.load(f"{family}@{path}"), pictures[:2], list(modules))
    path.unlink()
    assert worst_error(found, activations(oracle, modules, pictures[:2])) < 1e-4
    assert found[next(iter(modules))].min() < 0  # it comes before the ReLU


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((2, 7, 7, 32), 3, 1),
        ((1, 130, 109, 64), 3, 1),
        ((1, 1, 5, 32), 3, 1),
        ((2, 9, 8, 32), 3, 2),
        ((1, 9, 8, 8), 1, 2),
        ((1, 21, 20, 3), 7, 2),
    ],
)
def test_convolution_is_torchs(rng, shape, size, stride):
    x, kernel = rng.normal(size=shape), rng.normal(size=(16, shape[3], size, size))
    expected = torch.conv2d(torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(kernel), stride=stride, padding=size // 2)
    found = _convolution.convolve(np.float32(x), _convolution.lay_out(np.float32(kernel), stride, "exact"), stride)
    assert_allclose(found, expected.permute(0, 2, 3, 1), atol=2e-5 * expected.abs().max().item())


def test_the_accelerators_route_gives_the_same_activations(monkeypatch, small, pictures):
    expected = models.extract(small, pictures)
    for module in ("_convolution", "_extraction"):
        monkeypatch.setattr(f"ventrax.models.{module}.on_cpu", lambda: False)
    monkeypatch.setattr("ventrax.models._extraction.ACCELERATOR_BATCH", 3)
    assert worst_error(models.extract(models.load("resnet18@random"), pictures), expected) < 1e-4


def test_default_layers(small):
    assert small.default_layers == ("maxpool", "layer1", "layer2", "layer3", "layer4", "avgpool", "fc")
    pools = tuple(f"pool{level}" for level in range(1, 6))
    assert models.check(models.resolve("vgg19@random")).default_layers == (*pools, "fc6", "fc7", "fc8")


def test_an_images_activations_do_not_depend_on_its_company(small, pictures):
    together, alone = models.extract(small, pictures), models.extract(small, pictures[4:5])
    assert worst_error(alone, {layer: values[4:5] for layer, values in together.items()}) < 1e-6
    assert models.extract(small, pictures[:0])["fc"].shape == (0, 1000)


def test_the_module_itself_is_differentiable_and_agrees_with_extract(small, pictures):
    x = np.float32(pictures[:1] / 255)
    value, gradient = jax.jit(jax.value_and_grad(lambda x, net: net(x, ["layer1"])["layer1"].mean()))(x, small)
    assert_allclose(value, models.extract(small, pictures[:1], ["layer1"])["layer1"].mean(), rtol=1e-5)
    assert np.abs(gradient).max() > 0


def test_paths_and_arrays_of_any_size_agree(tmp_path, small, pictures):
    Image.fromarray(pictures[0, :90, :130]).save(path := tmp_path / "a.png")
    assert_array_equal(*(models.extract(small, x, ["fc"])["fc"] for x in ([path], pictures[:1, :90, :130])))
    with pytest.raises(ValueError, match=r"uint8 \[height, width, 3\]; found float64"):
        models.extract(small, pictures / 255)


def test_images_that_share_a_row_are_averaged(small, pictures):
    each = models.extract(small, pictures, ["avgpool"])["avgpool"]
    rows, means = np.array([2, 0, 2, 1, 0, 2, 2]), {"avgpool": np.full((3, 512), np.nan, np.float32)}
    models.Extractor(small, ["avgpool"]).run(pictures, means, rows=rows)
    assert_allclose(means["avgpool"], [each[rows == row].mean(axis=0) for row in range(3)], rtol=1e-5)


def test_random_weights_are_seeded(small, pictures):
    first, again, other = (
        models.extract(net, pictures[:1], ["maxpool"])["maxpool"]
        for net in (small, *(models.load(f"resnet18@random{seed}", layers=["maxpool"]) for seed in (0, 1)))
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_fast_precision_is_near_exact(small, pictures):
    fast = models.extract(models.load("resnet18@random", precision="fast"), pictures[:1])
    assert 1e-4 < worst_error(fast, models.extract(small, pictures[:1])) < 0.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("layer2.0.bn1.running_var"), "no tensor 'layer2.0.bn1.running_var'"),
        (
            lambda state: state.update({"conv1.weight": torch.zeros(64, 3, 3, 3)}),
            r"'conv1.weight' has the shape \(64, 3, 3, 3\)",
        ),
        (lambda state: state.update({"fc.bias": torch.zeros(10)}), "'fc.bias' has the shape"),
        (lambda state: state.update(torchvision.models.resnet34().state_dict()), "no place for 'layer1.2"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_by_tensor(tmp_path, change, message):
    state = torchvision.models.resnet18().state_dict()
    change(state)
    save_file(state, path := tmp_path / "own.safetensors")
    with pytest.raises(io.InputError, match=message):
        models.load(f"resnet18@{path}")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_checkpoints_load(tmp_path, pictures, dtype):
    oracle = torchvision.models.resnet18().to(dtype)
    save_file(oracle.state_dict(), path := tmp_path / "own.safetensors")
    found = models.extract(models.load(f"resnet18@{path}", layers=["maxpool"]), pictures[:1])
    assert worst_error(found, activations(oracle.float(), {"maxpool": "maxpool"}, pictures[:1])) < 1e-4


def test_mistyped_names_get_a_suggestion(tmp_path, small, pictures):
    with pytest.raises(io.InputError, match="did you mean 'resnet18'"):
        models.load("resnet-18")
    with pytest.raises(io.InputError, match="did you mean 'avgpool'"):
        models.extract(small, pictures, ["avg_pool"])
    with pytest.raises(io.InputError, match="is not a file"):
        models.load(f"vgg16@{tmp_path}/absent.safetensors")


def test_a_failed_download_says_what_to_fetch(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(
        io.InputError, match=r"timm/vgg19\.tv_in1k/resolve/main/model\.safetensors and give it as vgg19@"
    ):
        models.load("vgg19")
