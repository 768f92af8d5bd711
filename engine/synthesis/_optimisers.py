"""The table of optimisers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from . import _lbfgs
from ._spaces import Space, smooth_start


class Optimiser(NamedTuple):
    """A row of the table. A point is one image's coordinates, flat.

    Attributes:
        start: From standard normal noise and the mean colour to the first point.
        pixels: From a batch's space and points, shaped as images, to its pixels.
        init: From the first point to the optimiser's memory.
        propose: As `_lbfgs.propose`.
        limit: The most steps, unless the caller gives a number.
        patience: The steps in which the loss must fall by a tenth.
    """

    start: Callable[[np.ndarray, np.ndarray], np.ndarray]
    pixels: Callable[[Space, jax.Array], jax.Array]
    init: Callable[[jax.Array], Any]
    propose: Callable[..., tuple[jax.Array, Any]]
    limit: int
    patience: int


def _adam() -> Any:
    import optax  # slow to import, and most programs never need it

    # The author's rate of two grey levels. That loss is so large that Adam's epsilon plays no part.
    return optax.adam(2 / 255, eps=1e-16)


def _adam_step(memory: Any, best: jax.Array, trial: jax.Array, slope: jax.Array, better: jax.Array) -> tuple[Any, Any]:
    change, memory = _adam().update(slope, memory)
    return (trial + change).clip(0, 1), memory


OPTIMIZERS = {
    "lbfgs": Optimiser(lambda noise, _: smooth_start(noise), Space.pixels, _lbfgs.init, _lbfgs.propose, 1000, 50),
    "adam": Optimiser(
        lambda noise, mean: mean + noise / 255, lambda _, x: x, lambda x: _adam().init(x), _adam_step, 5000, 1000
    ),
}
