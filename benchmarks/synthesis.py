"""`engine.synthesize` against torch, warm, on VGG-16 to pool4 at 256 pixels; and the quality of its default images."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import timm
import torch

from benchmarks._measure import data_folder, duration, header, ratio, row
from benchmarks.peers import synthesis as peer
from ventrax import engine, io, models

NAMES = ("tulips", "rocks", "leaves", "zebras")
# The goal is the loss that ventrax has after so many steps, where every 1 x 1 error is near 10%.
STEPS = 100


def as_torch(pixels):
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def in_torch(search, jobs):
    """The fastest of the layouts tried: all threads on a single image, and otherwise an image on each."""
    threads = torch.get_num_threads()
    workers = min(threads, len(jobs))
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,)) as pool:
        histories, seconds = timed(lambda: list(pool.map(lambda job: search(*job), jobs)))
    torch.set_num_threads(threads)
    return histories, seconds


def race(model, photographs, grid, samples, with_adam):
    features = timm.create_model("vgg16.tv_in1k", pretrained=True).features
    starts = engine.synthesize(*model, photographs, grid=grid, samples=samples, steps=0)
    engine.synthesize(*model, photographs, grid=grid, samples=samples, steps=1)  # compiles
    synths, seconds = timed(lambda: engine.synthesize(*model, photographs, grid=grid, samples=samples, steps=STEPS))
    check = peer.Loss(features, as_torch(photographs[0]), grid).squares(as_torch(synths.images[0, 0]))
    np.testing.assert_allclose(check[0].sqrt(), synths.errors[0, 0], atol=1e-4)

    def lbfgs(original, start, goal):
        return peer.lbfgs(peer.Loss(features, original, grid), original, start.trial, goal)

    def adam(original, _, goal):
        return peer.adam(peer.Loss(features, original, grid), original, goal)

    originals, goals = map(as_torch, photographs.repeat(samples, axis=0)), synths.losses[..., -1].ravel()
    jobs = list(zip(originals, starts.state, goals, strict=True))

    def show(name, steps, spent, gain=""):
        row(
            f"{grid} x {grid}",
            len(jobs),
            name,
            f"{steps / len(jobs):,.0f}",
            duration(spent / steps),
            duration(spent),
            gain,
        )

    show("ventrax", synths.steps.sum(), seconds)
    for name, search in [("torch, L-BFGS", lbfgs), *[("torch, Adam", adam)] * with_adam]:
        histories, spent = in_torch(search, jobs)
        short = any(history[-1] > goal for history, goal in zip(histories, goals, strict=True))
        show(name, sum(map(len, histories)), spent, "over " * short + ratio(spent, seconds))


def quality(model, photographs, folder):
    judge = models.load_texture_model("resnet18", "layer3")[0], models.load("resnet18", layers=["layer3"])
    layers = [models.Features((layer,)) for layer in judge[0].layers if layer != "maxpool"]

    def scores(images, original):
        originals = np.broadcast_to(original, images.shape)
        errors = np.mean([np.sqrt(engine.gram_loss(layer, judge[1], images, originals)[0]) for layer in layers], axis=0)
        return errors, images[:, 64:192, 64:192].std(axis=(1, 2, 3)) / original[64:192, 64:192].std()

    def listed(values, form=".3f"):
        return ", ".join(format(value, form) for value in values)

    synths = engine.synthesize(*model, photographs, samples=2)
    header("photograph", "steps", "worst error", "ResNet-18's", "the author's", "centre", "the author's", "correlation")
    for at, name in enumerate(NAMES):
        files = sorted(folder.glob(f"synths/{name}_pool4_v*.png"))
        theirs = scores(np.stack([io.read_pixels(file) for file in files]), photographs[at]) if files else ([], [])
        errors, centre = scores(synths.images[at], photographs[at])
        three = np.concatenate([synths.images[at], photographs[at][None]])
        alike = np.corrcoef((three - three.mean(axis=(1, 2), keepdims=True)).reshape(3, -1))[np.triu_indices(3, 1)]
        judged = listed(errors), listed(theirs[0]), listed(centre, ".2f"), listed(theirs[1], ".2f")
        row(name, listed(synths.steps[at], "d"), listed(synths.errors[at].max(axis=1)), *judged, f"{alike.max():.2f}")


def main(only):
    folder, model = data_folder("jagadeesh2022"), models.load_texture_model("vgg16", "pool4")
    photographs = np.stack([io.read_pixels(folder / "originals" / f"{name}.jpg") for name in NAMES])
    if only in "quality":
        quality(model, photographs, folder)
        print()
    header("regions", "images", "program", "steps an image", "a step", "to the same loss", "ratio")
    for grid, count in itertools.product((1, 4), (1, 8)):
        if only in f"speed {count} at {grid} x {grid}":
            # Adam takes minutes an image, and the author's code takes one image at a time.
            race(model, photographs[: min(count, 4)], grid, max(1, count // 4), with_adam=count == 1)
