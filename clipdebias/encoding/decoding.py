"""Reading a picture as a person sees it: upright, 8-bit RGB, on white, first frame."""

import io
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from clipdebias.encoding.geometry import Preprocessing

_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def open_image(content: bytes | Image.Image) -> Image.Image:
    """Parse a file's header; its pixels are not decoded yet."""
    if isinstance(content, Image.Image):
        return content
    if not content:
        raise ValueError("the file is empty")
    is_heic = content[4:11] in _HEIC_BRANDS
    if is_heic:
        _register_heic()
    try:
        return Image.open(io.BytesIO(content))
    except UnidentifiedImageError:
        if is_heic and not find_spec("pillow_heif"):
            raise ValueError("HEIC files need the pillow-heif package") from None
        raise ValueError("it is not an image, or not in a format that Pillow reads") from None


def as_seen(image: Image.Image) -> Image.Image:
    """Decode to RGB. The image given is left as it is."""
    image.load()
    if orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        # Pillow converts premultiplied grey only to its plain twin.
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def model_view(
    content: bytes | Image.Image, preprocessing: Preprocessing, oversampling: float | None
) -> Image.Image:
    """Decode and fit a picture to a model's input.

    With `oversampling`, a large JPEG is decoded at 1/2, 1/4 or 1/8 of its size, as long as that
    leaves this many pixels across for each one that the model sees.
    """
    image = open_image(content)
    if oversampling is None or isinstance(content, Image.Image) or not is_jpeg(image):
        image = as_seen(image)
        return preprocessing.fit(image, image.size)
    width, height = image.size
    size = (height, width) if orientation(image) in _SIDEWAYS else (width, height)
    least = round(oversampling * max(preprocessing.width, preprocessing.height))
    image.draft(None, (least, least))
    return preprocessing.fit(as_seen(image), size, shrink=round(width / image.width))


def is_jpeg(image: Image.Image) -> bool:
    return image.format in ("JPEG", "MPO")  # many cameras and phones write MPO


def orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey to 0-255, where Pillow's own conversion would clip it."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        white = 65535.0
    else:
        # 32-bit pixels state no range: take the smallest usual one, allowing some overshoot.
        brightest = float(values.max())
        white = next((top for top in (1, 255, 65535) if brightest <= 1.1 * top), brightest)
    grey = np.rint(np.clip(values * (255 / white), 0, 255)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@cache
def _register_heic() -> None:
    if find_spec("pillow_heif"):
        import_module("pillow_heif").register_heif_opener()
