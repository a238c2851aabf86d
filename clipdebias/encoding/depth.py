"""Scaling deep pixels to 8 bits, by the range that they use.

Scanners and microscopes put 10, 12 or 14 bits in a 16-bit file, which does not say so.
"""

import io
import sys

import numpy as np
from PIL import Image, ImageFile

SHORT_RANGES = (1023, 4095, 16383)
FULL_RANGE = 65535
# For each way that Pillow unpacks the high bytes of 16-bit colour, the way to get the low ones.
_LOW_BYTES = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in ("BL", "LB", "NB" if sys.byteorder == "little" else "NL")
} | {"LA;16B": "RGBA"}


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def has_16_bits(image: Image.Image) -> bool:
    """Whether a deep grey picture is stored in 16 bits, and not 32."""
    return image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM"))


def grey_white(image: Image.Image) -> float:
    """The value that is shown as white in a deep grey picture."""
    values = _grey_values(image)
    if "transparency" in image.info:
        values = values[values != image.info["transparency"]]
    if has_16_bits(image):
        return _white_of_16_bits(values.astype(np.uint16))
    # 32-bit pixels state no range: take the smallest usual one, allowing some overshoot.
    brightest = float(values.max(initial=0))
    usual = (1, 255, *SHORT_RANGES, FULL_RANGE)
    return next((top for top in usual if brightest <= 1.1 * top), brightest)


def grey_in_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey to 0-255, where Pillow's own conversion would clip it."""
    values = _grey_values(image)
    grey = _scaled(values, grey_white(image))
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def rescaled_colour(image: Image.Image, content: bytes) -> Image.Image | None:
    """A newly opened file in 8 bits, if it is 16-bit colour that leaves its top bits unused.

    Pillow keeps the high byte of each value, which for such a file is almost nothing.
    """
    if not isinstance(image, ImageFile.ImageFile) or not image.tile:
        return None
    layout = _layout(image.tile[0].args)
    if layout not in _LOW_BYTES:
        return None
    high = np.asarray(image)
    if high[..., :3].max() > SHORT_RANGES[-1] >> 8:
        return None
    twin = Image.open(io.BytesIO(content))
    twin.tile = [tile._replace(args=_relaid(tile.args, _LOW_BYTES[layout])) for tile in twin.tile]
    low = np.asarray(twin)[..., [1, 1, 1, 3]] if layout.startswith("LA") else np.asarray(twin)
    colour, alpha = np.split(high.astype(np.uint16) << 8 | low, [3], axis=2)
    if (white := _white_of_16_bits(colour)) == FULL_RANGE:
        return None
    opaque = white if alpha.max(initial=0) <= white else FULL_RANGE
    return Image.fromarray(np.dstack([_scaled(colour, white), _scaled(alpha, opaque)]))


def _white_of_16_bits(values: np.ndarray) -> int:
    brightest = int(values.max(initial=0))
    white = next(top for top in (255, *SHORT_RANGES, FULL_RANGE) if brightest <= top)
    # A dark picture that was widened from 8 bits shows by its steps that it has the full range.
    is_widened = white < FULL_RANGE and not ((values % 257).any() and (values % 256).any())
    return FULL_RANGE if is_widened else white


def _grey_values(image: Image.Image) -> np.ndarray:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)


def _scaled(values: np.ndarray, white: float) -> np.ndarray:
    return np.rint(np.clip(values * np.float32(255 / white), 0, 255)).astype(np.uint8)


def _layout(arguments: str | tuple[object, ...] | None) -> str:
    """A decoder's raw mode, which is its first argument or its only one."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _relaid(arguments: str | tuple[object, ...] | None, layout: str) -> str | tuple[object, ...]:
    return (layout, *arguments[1:]) if isinstance(arguments, tuple) else layout
