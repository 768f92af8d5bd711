"""What all figures share. Each becomes a data URI, so that a report is one file."""

import base64
import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from PIL import Image

WIDTH = 10.0
BAND = "#d9d9d9"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
HEAT_MAP_SIDE = 400
condition_colours = mpl.colormaps["viridis"]
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ventrax",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,
    "lines.linewidth": 1.4,
}


@contextmanager
def house_style() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        yield


def colour(at: int) -> str:
    return COLOURS[at % len(COLOURS)]


def shortened(text: str, most: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def panel(width: float, height: float, *, left: float, bottom: float, top: float, right: float = 0.15) -> Axes:
    """Axes with margins in inches. A layout engine would draw each figure twice."""
    figure = Figure((width, height))
    FigureCanvasSVG(figure)
    axes = figure.add_axes((left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height))
    axes.locator_params(nbins=6)
    return axes


def svg(axes: Axes) -> str:
    content = io.BytesIO()
    canvas = axes.figure.canvas
    assert isinstance(canvas, FigureCanvasSVG)
    canvas.print_svg(content, metadata={"Date": None})
    return _data_uri("image/svg+xml", content)


def heat_map(rdm: np.ndarray) -> str:
    """An RDM coloured by the rank of each distance; missing pairs are grey. A large one is evenly subsampled."""
    conditions = math.isqrt(2 * len(rdm)) + 1
    shown = np.linspace(0, conditions - 1, min(conditions, HEAT_MAP_SIDE)).astype(int)
    low, high = np.minimum.outer(shown, shown), np.maximum.outer(shown, shown)
    values = rdm[np.where(low < high, low * (2 * conditions - low - 1) // 2 + high - low - 1, 0)]
    known = np.sort(values[(low < high) & ~np.isnan(values)])
    ranks = (np.searchsorted(known, values) + np.searchsorted(known, values, "right")) / max(2 * len(known), 1)
    ranks = np.where(low == high, 0, np.where(np.isnan(values), np.nan, ranks))
    return png(mpl.colormaps["magma"].with_extremes(bad="0.6")(ranks, bytes=True))


def png(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return _data_uri("image/png", content)


def preview(pixels: np.ndarray, side: int = 256) -> str:
    """A photograph, no larger than `side`."""
    content, image = io.BytesIO(), Image.fromarray(pixels)
    image.thumbnail((side, side))
    image.save(content, "JPEG", quality=92, subsampling=0)
    return _data_uri("image/jpeg", content)


def _data_uri(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
