"""Simulated subjects who view the artificial objects. Their regions go from image energy to shape category."""

from pathlib import Path

import numpy as np
from PIL import Image

from ventrax import io

from ._process import start_jax
from ._progress import say

REGIONS = ("simulated_early", "simulated_middle", "simulated_late")
# The share of each region's signal variance that is shape category; the rest is oriented energy.
CATEGORY_SHARE = (0.0, 0.5, 1.0)
SUBJECTS, VOXELS, NOISE = 10, 150, 1.0


def write_simulated_study(out: str | Path, seed: int = 0) -> tuple[Path, list[str], list[str]]:
    """Writes the images, the subjects' RDMs and a category model, unless they are there; returns their paths."""
    folder = Path(out).expanduser()
    images, brain, model = folder / "objects", folder / "simulated_brain.npz", folder / "category_model.npz"
    if not (images.is_dir() and brain.is_file() and model.is_file()):
        start_jax()
        from .stimuli._objects import artificial_objects

        say("Drawing 90 artificial objects and simulating their subjects.")
        objects = artificial_objects(seed=seed)
        names = [f"{category}_{view:02d}" for category, views in objects.items() for view in range(1, len(views) + 1)]
        pixels = np.concatenate(list(objects.values()))
        with io.replacing(*(images / f"{name}.png" for name in names), brain, model) as (*drafts, subjects, truth):
            for draft, image in zip(drafts, pixels, strict=True):
                Image.fromarray(image).save(draft, "PNG")
            for draft, arrays in zip((subjects, truth), simulate(pixels, names, seed), strict=True):
                with draft.open("wb") as file:
                    np.savez(file, allow_pickle=False, conditions=names, **arrays)
    return images, [str(brain)], [str(model)]


def simulate(pixels: np.ndarray, names: list[str], seed: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The variables of the brain file, and of the category model's. Each voxel is a random mix of the true features."""
    from ventrax import engine

    rng = np.random.default_rng(seed)
    feature, form = (np.unique([name.split("_")[at] for name in names], return_inverse=True)[1] for at in (0, 1))
    category = np.hstack([np.eye(3)[feature], 0.6 * np.eye(3)[form]])
    truths = [(x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum()) for x in (oriented_energy(pixels), category)]
    brain = {
        "subjects": np.array([f"simulated_{at:02d}" for at in range(1, SUBJECTS + 1)]),
        "simulated": np.array(True),
    }
    for region, share in zip(REGIONS, CATEGORY_SHARE, strict=True):
        truth = np.hstack([np.sqrt(1 - share) * truths[0], np.sqrt(share) * truths[1]])
        signal = truth @ rng.normal(size=(SUBJECTS, truth.shape[1], VOXELS))
        brain[region] = np.asarray(engine.rdm(signal + NOISE * rng.normal(size=signal.shape), zscore=True))
    return brain, {"shape_category": np.asarray(engine.rdm(category), np.float64).round(4)}


def oriented_energy(pixels: np.ndarray, grid: int = 14) -> np.ndarray:
    """`[images, features]`: the amplitude of Gabor filters at four orientations and two scales, pooled on a grid."""
    grey = pixels[..., 0].astype(np.float32)
    images, size, _ = grey.shape
    spectrum = np.fft.fft2(grey - grey.mean(axis=(1, 2), keepdims=True))
    v, u = np.meshgrid(*[np.fft.fftfreq(size).astype(np.float32)] * 2, indexing="ij")
    maps = []
    for frequency in (1 / 8, 1 / 20):
        for angle in np.arange(4) * np.pi / 4:
            offset = (u - frequency * np.cos(angle)) ** 2 + (v - frequency * np.sin(angle)) ** 2
            amplitude = np.abs(np.fft.ifft2(spectrum * np.exp(-offset / (0.25 * frequency**2), dtype=np.float32)))
            maps.append(amplitude.reshape(images, grid, -1, grid, size // grid).mean(axis=(2, 4)).reshape(images, -1))
    return np.hstack(maps)
