"""One image file to 8-bit RGB pixels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from ._errors import InputError, choose

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm"}
IMAGE_SUFFIXES |= {".png", ".pnm", ".ppm", ".webp"}
MAX_PIXELS = 175_000_000
MAX_BYTES = 2_000_000_000
# Pillow picks a decoder by content, and its PostScript decoder would run the file.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")


@dataclass(frozen=True)
class Fit:
    """How an image becomes a network's square input.

    Attributes:
        rule: `resize` stretches the whole image, `crop` keeps the central square, `pad` adds margins.
        background: The grey level, 0 to 255, of margins and of what lies under transparent pixels.
    """

    rule: str = "resize"
    background: int = 128

    def __post_init__(self) -> None:
        choose(self.rule, ("resize", "crop", "pad"), "fit")
        if not 0 <= self.background <= 255:
            raise InputError(f"the background must be a grey level from 0 to 255, not {self.background}")


def read_pixels(path: str | Path, size: int | None = None, fit: Fit | None = None) -> np.ndarray:
    """The first frame of a file, upright, as uint8 `[height, width, 3]`; `size` pixels square if that is given."""
    path, fit = Path(path), fit or Fit()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of 2 GB an image")
        image = _opaque(_decode(path), fit.background)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise InputError(f"{path}: cannot be read as an image ({cause})") from error
    return np.asarray(image if size is None else _fitted(image, size, fit))


def fit_pixels(pixels: np.ndarray, size: int, fit: Fit) -> np.ndarray:
    """uint8 `[height, width, 3]` to `[size, size, 3]`."""
    return np.asarray(_fitted(Image.fromarray(pixels), size, fit))


def _fitted(image: Image.Image, size: int, fit: Fit) -> Image.Image:
    bilinear = Image.Resampling.BILINEAR
    if fit.rule == "crop":
        return ImageOps.fit(image, (size, size), bilinear)
    if fit.rule == "pad":
        return ImageOps.pad(image, (size, size), bilinear, color=(fit.background,) * 3)
    return image.resize((size, size), bilinear)


def _decode(path: Path) -> Image.Image:
    if path.suffix.lower() in TIFF_SUFFIXES and (wide := _wide_tiff(path)):
        return wide
    Image.init()
    with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as file:
        if file.width * file.height > MAX_PIXELS:
            raise _too_large(path)
        image = ImageOps.exif_transpose(file)
        bits = file.tag_v2[TiffImagePlugin.BITSPERSAMPLE][0] if isinstance(file, TiffImagePlugin.TiffImageFile) else 16
    if image.mode == "F":
        return _eight_bit(path, np.asarray(image), 0, 1)
    if image.mode.startswith("I"):
        values = np.asarray(image)
        grey = _eight_bit(path, values, 0, 2**bits - 1)
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        return grey
    return image


def _wide_tiff(path: Path) -> Image.Image | None:
    """The TIFF sample types for which Pillow has no faithful mode: colour floats, and signed or 32-bit integers."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        kind = page.dtype
        if kind is None or kind in (bool, np.uint8, np.uint16) or (kind == np.float32 and page.samplesperpixel == 1):
            return None
        if page.imagewidth * page.imagelength > MAX_PIXELS:
            raise _too_large(path)
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
        low, high = (0, 1) if kind.kind == "f" else (np.iinfo(kind).min, np.iinfo(kind).max)
        image = _eight_bit(path, values, low, high)
        image.getexif()[274] = int(page.tags.valueof("Orientation", 1))
    return ImageOps.exif_transpose(image)


def _eight_bit(path: Path, values: np.ndarray, black: int, white: int) -> Image.Image:
    if not black <= values.min() <= values.max() <= white:
        raise InputError(
            f"{path}: pixel values run from {values.min():g} to {values.max():g}, not within {black} to {white}"
        )
    return Image.fromarray(np.rint((values.astype(np.float32) - black) * (255 / (white - black))).astype(np.uint8))


def _opaque(image: Image.Image, background: int) -> Image.Image:
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, (background, background, background, 255))
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels an image")
