"""Reading a picture as a person sees it: upright, 8-bit sRGB, opaque, first frame."""

import io
import math
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, ImageOps, JpegImagePlugin, UnidentifiedImageError

from clipdebias.encoding.geometry import Box, Preprocessing, pillow_resize, simd_resize

MOST_PIXELS = 256_000_000
_SMALL_PIXELS = 4_000_000
_NEARLY_WHITE = 230
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
# The EXIF orientations that swap width and height, and those by where the first stored pixel is.
_SIDEWAYS, _STARTS_RIGHT, _STARTS_BELOW = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)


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
        # Pillow's own limit, which belongs to the whole process, would refuse a phone's 200 MP.
        is_jpeg = content.startswith(b"\xff\xd8\xff")
        image = (JpegImagePlugin.jpeg_factory if is_jpeg else Image.open)(io.BytesIO(content))
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise ValueError(f"it has more pixels than the limit of {limit:,}") from None
    except UnidentifiedImageError:
        if is_heic and not find_spec("pillow_heif"):
            raise ValueError("HEIC files need the pillow-heif package") from None
        raise ValueError("it is not an image, or not in a format that Pillow reads") from None
    if image.width * image.height > MOST_PIXELS:
        raise ValueError(f"it has more pixels than the limit of {MOST_PIXELS:,}")
    return image


def as_seen(image: Image.Image) -> Image.Image:
    """Decode to RGB. The image given is left as it is."""
    image.load()
    profile = image.info.get("icc_profile")
    if _orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if profile:
        image = _in_srgb(image, profile)
    if image.has_transparency_data:
        # Pillow converts premultiplied grey only to its plain twin.
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        backdrop = "grey" if _vanishes_on_white(layer) else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, backdrop), layer)
    return image if image.mode == "RGB" else image.convert("RGB")


@dataclass(frozen=True)
class Viewer:
    """Decodes a picture and fits it to a model's input.

    With `oversampling`, a large JPEG is decoded at 1/2, 1/4 or 1/8 of its size, as long as that
    leaves this many pixels across for each one that the model sees. Pictures of more than
    `simd_above` pixels take the faster, slightly inexact resize.
    """

    preprocessing: Preprocessing
    oversampling: float | None = None
    simd_above: float = math.inf
    skips_pillow: bool = False  # for small, plain JPEGs

    def __call__(self, content: bytes | Image.Image) -> np.ndarray:
        if self.skips_pillow and (pixels := self._plain_jpeg(content)) is not None:
            return self.preprocessing.fit(pixels, (pixels.shape[1], len(pixels)), None, simd_resize)
        image = open_image(content)
        if self.oversampling is None or isinstance(content, Image.Image) or not _is_jpeg(image):
            image = as_seen(image)
            return self._fit(image, image.size, None)
        width, height = image.size
        image.draft(None, (round(self._least_side), round(self._least_side)))
        shrink, turn = round(width / image.width), _orientation(image)
        if turn in _SIDEWAYS:
            width, height = height, width
        image = as_seen(image)
        # Shrinking rounds the size up, and turning the picture upright may move that spare edge.
        left = image.width - width / shrink if turn in _STARTS_RIGHT else 0
        top = image.height - height / shrink if turn in _STARTS_BELOW else 0
        within = left, top, left + width / shrink, top + height / shrink
        return self._fit(
            image, (width, height), within if width % shrink or height % shrink else None
        )

    @property
    def _least_side(self) -> float:
        side = max(self.preprocessing.width, self.preprocessing.height)
        return side * (self.oversampling or math.inf)

    def _plain_jpeg(self, content: bytes | Image.Image) -> np.ndarray | None:
        """The pixels of a sound, upright JPEG that is wanted at full size; otherwise None.

        They are the pixels that Pillow gives. But Pillow holds the GIL for so much of a small
        file that more than four threads gain nothing, which starves a GPU.
        """
        if not isinstance(content, bytes) or not content.startswith(b"\xff\xd8"):
            return None
        try:
            height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
            is_small = height * width <= _SMALL_PIXELS and min(height, width) < 2 * self._least_side
            if not is_small or colours not in ("YCbCr", "Gray"):
                return None
            if b"ICC_PROFILE" in content:
                return None
            has_tags = b"Exif" in content or b"Orientation" in content
            if has_tags and _orientation(open_image(content)) != 1:
                return None
            return simplejpeg.decode_jpeg(content)
        except (ValueError, KeyError):  # Pillow will say what is wrong, if anything is
            return None

    def _fit(self, image: Image.Image, size: tuple[int, int], within: Box | None) -> np.ndarray:
        resize = simd_resize if image.width * image.height > self.simd_above else pillow_resize
        return self.preprocessing.fit(image, size, within, resize)


def _is_jpeg(image: Image.Image) -> bool:
    return image.format in ("JPEG", "MPO")  # many cameras and phones write MPO


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _vanishes_on_white(layer: Image.Image) -> bool:
    """Whether an RGBA picture has see-through parts, and most of the rest is nearly white."""
    alpha = layer.getchannel("A")
    if not any(alpha.histogram()[:255]):
        return False
    light = layer.convert("L").point(lambda level: 255 * (level >= _NEARLY_WHITE))
    levels = np.arange(256)
    return bool(2 * levels @ alpha.histogram(light) > levels @ alpha.histogram())


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Apply a colour profile. One that is damaged or does not fit is ignored, as viewers do."""
    mode = {"P": "RGB", "PA": "RGB", "RGBA": "RGB", "LA": "L"}.get(image.mode, image.mode)
    if (transform := _to_srgb(profile, mode)) is None:
        return image
    layered = image.convert("RGBA") if image.has_transparency_data else None
    converted = transform.apply((layered or image).convert(mode))
    converted.info.pop("icc_profile", None)
    if layered:
        converted.putalpha(layered.getchannel("A"))
    return converted


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode not in ("RGB", "CMYK", "L") or "sRGB IEC" in ImageCms.getProfileDescription(source):
            return None
        shared = ImageCms.Flags.NOCACHE  # which lets threads use it at once
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=shared
        )
    except (OSError, ImageCms.PyCMSError):
        return None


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
