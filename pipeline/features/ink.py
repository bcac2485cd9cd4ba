"""Reading any picture of a formula as its ink: 0 for paper and 1 for print, cut to size, in type of one size."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from scipy import ndimage

from ..base.errors import InputError

MOST_PIXELS = 16_000_000  # each takes about 40 bytes on its way

_FORMATS = ("PNG", "JPEG")
_FAINTEST_CONTRAST = 0.05
_INK = 0.3  # above this, a pixel is part of a glyph
_GLYPH_PIXELS = 6.7  # the median `glyph_size` of im2latex-100k, where a digit is ten pixels high
_GLYPH_TOLERANCE = 1.4  # the estimate is rough and resampling blurs, so type within this factor stays as it is
_MARGIN = 2
_LARGEST = (512, 2048)  # height and width; it bounds what the network attends to


def read_ink(path: Path) -> np.ndarray:
    """Return the ink as (height, width), whether it is dark on light or light on dark."""
    grey = _read_grey(path)
    contrast = _unframed(grey - np.median(grey))
    darkest, lightest = contrast.min(), contrast.max()
    if max(-darkest, lightest) < _FAINTEST_CONTRAST:
        raise InputError(path, "the image is blank")
    ink = _cropped(np.clip(contrast / (darkest if -darkest >= lightest else lightest), 0, 1))
    scale = _GLYPH_PIXELS / glyph_size(ink)
    if 1 / _GLYPH_TOLERANCE <= scale <= _GLYPH_TOLERANCE:
        scale = 1
    scale = min(scale, *(most / size for most, size in zip(_LARGEST, ink.shape, strict=True)))
    return np.pad(ink if scale == 1 else _resized(ink, scale), _MARGIN)


def glyph_size(ink: np.ndarray) -> float:
    """Return a length between the usual glyph's height and the root of its area. Dots and bars don't count."""
    labels, count = ndimage.label(ink > _INK, np.ones((3, 3)))
    heights = np.array([rows.stop - rows.start for rows, _ in ndimage.find_objects(labels)])
    areas = ndimage.sum_labels(ink, labels, range(1, count + 1))
    heights, areas = heights[heights >= np.percentile(heights, 75) / 2], areas[areas > np.percentile(areas, 75) / 3]
    return float(np.exp(np.log(heights).mean() / 2 + np.log(areas).mean() / 4))


def _read_grey(path: Path) -> np.ndarray:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
                return np.asarray(image, np.float32) / 65_535
            grey, opacity = (np.asarray(band, np.float32) / 255 for band in image.convert("RGBA").convert("LA").split())
    except UnidentifiedImageError as error:
        raise InputError(path, "it is no PNG or JPEG image" if path.stat().st_size else "the file is empty") from error
    except Image.DecompressionBombError as error:
        raise InputError(
            path, f"it has more than the limit of {MOST_PIXELS:,} pixels; crop it to the formula"
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"the image is truncated or damaged ({error})"
        raise InputError(path, cause[0].lower() + cause[1:]) from error
    return grey * opacity + _paper(grey, opacity) * (1 - opacity)


def _paper(grey: np.ndarray, opacity: np.ndarray) -> float:
    """Return the shade to put behind what is transparent."""
    if not (opacity > 0.5).any():
        return 1
    usual = float(np.median(grey[opacity > 0.5]))
    is_print_alone = _cropped(opacity).mean() < 0.75  # and not a sheet with a clear margin
    return float(usual < 0.5) if is_print_alone else usual


def _unframed(contrast: np.ndarray) -> np.ndarray:
    """Remove the line that a screenshot may have all around it."""
    while min(contrast.shape) > 2:
        edges = contrast[0], contrast[-1], contrast[:, 0], contrast[:, -1]
        if any(np.abs(edge).min() < _FAINTEST_CONTRAST for edge in edges):
            break
        contrast = contrast[1:-1, 1:-1]
    return contrast


def _cropped(ink: np.ndarray) -> np.ndarray:
    rows, columns = (np.flatnonzero((ink > _INK).any(axis=axis)) for axis in (1, 0))
    return ink[max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2]


def _resized(ink: np.ndarray, scale: float) -> np.ndarray:
    height, width = (max(round(size * scale), 1) for size in ink.shape)
    return np.clip(np.asarray(Image.fromarray(ink).resize((width, height), Image.Resampling.LANCZOS)), 0, 1)
