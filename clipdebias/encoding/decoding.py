"""Reading a picture as a person sees it: upright, 8-bit sRGB, opaque, first frame."""

import io
import math
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from clipdebias.encoding import depth, jpeg
from clipdebias.encoding.geometry import Box, Pixels, Preprocessing, pillow_resize, simd_resize

# The pixels, the picture's full size, and where in those pixels it lies if they were shrunken.
Decoded = tuple[Pixels, tuple[int, int], Box | None]

MOST_PIXELS = 256_000_000
_SMALL_PIXELS = 4_000_000
_NEARLY_WHITE = 230
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
# The EXIF orientations that swap width and height, and those by where the first stored pixel is.
_SIDEWAYS, _STARTS_RIGHT, _STARTS_BELOW = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ORIENTATION_HOLDERS = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")


def open_image(content: bytes | Image.Image) -> Image.Image:
    """Parse a file's header. Its pixels are not decoded yet, unless they are 16-bit colour."""
    if isinstance(content, Image.Image):
        return content
    image = _parse(content)
    if rescaled := depth.rescaled_colour(image, content):
        image.paste(rescaled)
    return image


def as_seen(image: Image.Image) -> Image.Image:
    """Decode to RGB. The image given is left as it is."""
    image = _in_colour(image)
    if layer := _as_layer(image):
        backdrop = "grey" if _vanishes_on_white(layer) else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, backdrop), layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def upright(image: Image.Image) -> Image.Image:
    """Turn a picture as its tags say. The image given is left as it is."""
    image.load()
    if (turn := _TO_UPRIGHT.get(_orientation(image))) is None:
        return image
    # Pillow's `exif_transpose` writes the other tags anew, and fails if one is damaged.
    turned = image.transpose(turn)
    turned.info = {key: fact for key, fact in image.info.items() if key not in _ORIENTATION_HOLDERS}
    return turned


def looks_as_at_revision_1(content: bytes | Image.Image) -> bool:
    """Whether a picture is free of all that the cache's first revision may have shown wrongly.

    That is a colour profile, deep pixels of a short range, and white on transparency.
    """
    if isinstance(content, Image.Image):  # it is keyed on the pixels as they are seen
        return True
    image = _parse(content)
    if _profile_transform(image.info.get("icc_profile"), image.mode):
        return False
    if depth.is_deep_grey(image):
        white = depth.grey_white(image)
        is_full = white == depth.FULL_RANGE
        return is_full if depth.has_16_bits(image) else white not in depth.SHORT_RANGES
    if depth.rescaled_colour(image, content):
        return False
    layer = _as_layer(image)
    return not (layer and _vanishes_on_white(layer))


@dataclass(frozen=True)
class Viewer:
    """Decodes a picture and fits it to a model's input."""

    preprocessing: Preprocessing
    oversampling: float | None = None
    """Decode a JPEG at 1/2, 1/4 or 1/8 size, if that leaves this many pixels across for each
    one that the model sees."""
    simd_above: float = math.inf
    """Pictures of more pixels take the faster, slightly inexact resize."""
    skips_pillow: bool = False
    """Whether small, plain JPEGs are decoded without Pillow."""

    def __call__(self, content: bytes | Image.Image) -> np.ndarray:
        return self.fit(self.decode(content))

    def decode(self, content: bytes | Image.Image) -> Decoded:
        if isinstance(content, bytes) and (size := jpeg.stored_size(content)):
            side = max(self.preprocessing.width, self.preprocessing.height)
            least = side * (self.oversampling or math.inf)
            if min(size) >= 2 * least:
                return self._shrunken(open_image(content), round(least))
            is_direct = self.skips_pillow and math.prod(size) <= _SMALL_PIXELS
            if is_direct and (pixels := _plain_jpeg(content)) is not None:
                return pixels, size, None
        image = as_seen(open_image(content))
        return image, image.size, None

    def _shrunken(self, image: Image.Image, least_side: int) -> Decoded:
        width, height = image.size
        image.draft(None, (least_side, least_side))
        shrink, turn = round(width / image.width), _orientation(image)
        if turn in _SIDEWAYS:
            width, height = height, width
        image = as_seen(image)
        # Shrinking rounds the size up, and turning the picture upright may move that spare edge.
        left = image.width - width / shrink if turn in _STARTS_RIGHT else 0
        top = image.height - height / shrink if turn in _STARTS_BELOW else 0
        within = left, top, left + width / shrink, top + height / shrink
        return image, (width, height), within if width % shrink or height % shrink else None

    def fit(self, decoded: Decoded) -> np.ndarray:
        image, size, within = decoded
        count = math.prod(image.shape[:2] if isinstance(image, np.ndarray) else image.size)
        resize = simd_resize if count > self.simd_above else pillow_resize
        return self.preprocessing.fit(image, size, within, resize)


def _parse(content: bytes) -> Image.Image:
    if not content:
        raise ValueError("the file is empty")
    is_heic = content[4:11] in _HEIC_BRANDS
    if is_heic:
        _register_heic()
    try:
        is_jpeg = content.startswith(jpeg.SIGNATURE)
        image = jpeg.open_jpeg(content) if is_jpeg else Image.open(io.BytesIO(content))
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


def _plain_jpeg(content: bytes) -> np.ndarray | None:
    """The pixels of a JPEG that is seen just as it is stored; otherwise None."""
    has_tags = b"Exif" in content or b"Orientation" in content
    if b"ICC_PROFILE" in content or (has_tags and _orientation(_parse(content)) != 1):
        return None
    return jpeg.stored_pixels(content)


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation. Damaged tags count as none, as they do in viewers."""
    try:
        stated = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Pillow's parser raises half a dozen unrelated types
        return 1
    return stated if stated in _TO_UPRIGHT else 1


def _in_colour(image: Image.Image) -> Image.Image:
    """Upright, in 8 bits and in sRGB, with any transparency kept."""
    image.load()
    profile = image.info.get("icc_profile")
    image = upright(image)
    if depth.is_deep_grey(image):
        image = depth.grey_in_8_bits(image)
    if (transform := _profile_transform(profile, image.mode)) is None:
        return image
    layer = _as_layer(image)
    converted = transform.apply((layer or image).convert(_colour_bands(image.mode)))
    converted.info.pop("icc_profile", None)
    if layer:
        converted.putalpha(layer.getchannel("A"))
    return converted


def _as_layer(image: Image.Image) -> Image.Image | None:
    """The picture in RGBA, if it can have transparency."""
    if not image.has_transparency_data:
        return None
    # Pillow converts premultiplied grey only to its plain twin.
    return (image.convert("LA") if image.mode == "La" else image).convert("RGBA")


def _vanishes_on_white(layer: Image.Image) -> bool:
    """Whether an RGBA picture has see-through parts, and most of the rest is nearly white."""
    alpha = layer.getchannel("A")
    if not any(alpha.histogram()[:255]):
        return False
    light = layer.convert("L").point(lambda level: 255 * (level >= _NEARLY_WHITE))
    levels = np.arange(256)
    return bool(2 * levels @ alpha.histogram(light) > levels @ alpha.histogram())


def _colour_bands(mode: str) -> str:
    """The mode in which a profile applies: without palette, alpha or extra depth."""
    if mode == "LA" or mode.startswith(("I", "F")):
        return "L"
    return "RGB" if mode in ("P", "PA", "RGBA") else mode


def _profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """From a colour profile to sRGB. One that is damaged or does not fit is ignored."""
    return _to_srgb(profile, _colour_bands(mode)) if profile else None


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
    except OSError, ImageCms.PyCMSError:
        return None


@cache
def _register_heic() -> None:
    if find_spec("pillow_heif"):
        import_module("pillow_heif").register_heif_opener()
