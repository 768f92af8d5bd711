"""Pooling windows along one axis of a feature map. A region's window is the product of two."""

from typing import NamedTuple

import numpy as np

# The width of the cross-fade between neighbours, as a share of the image: the author's 20 pixels in 256.
FADE = 20 / 256
_POINTS_A_CELL = 16


class Windows(NamedTuple):
    """`weights [grid, span]` over the cells from `starts [grid]` on. Their squares sum to 1 in every cell."""

    starts: np.ndarray
    weights: np.ndarray


def windows(cells: int, grid: int) -> Windows:
    """Raised-cosine fades, averaged over each cell, so that maps of every size share one set of regions."""
    at = (np.arange(cells * _POINTS_A_CELL) + 0.5) / (cells * _POINTS_A_CELL)
    past_edge = (at - np.arange(1, grid)[:, None] / grid) / min(FADE, 1 / grid)
    beyond = np.vstack([np.ones_like(at), (1 + np.sin(np.pi * past_edge.clip(-0.5, 0.5))) / 2, np.zeros_like(at)])
    shares = (beyond[:-1] - beyond[1:]).reshape(grid, cells, -1).mean(axis=-1)
    span = (shares > 0).sum(axis=1).max()
    starts = np.minimum((shares > 0).argmax(axis=1), cells - span)
    weights = np.sqrt(np.take_along_axis(shares, starts[:, None] + np.arange(span), axis=1))
    return Windows(starts.astype(np.int32), weights.astype(np.float32))
