"""What CLIP sees poorly, measured from a picture's pixels and from its file's header."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import ExifTags, Image

from clipdebias._utils.threads import ahead, chunks, thread_count, thread_pool
from clipdebias.encoding.cache import Shelf
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.image_job import ImageJob, Outcomes
from clipdebias.encoding.sources import BadImageError, Images, Picture, list_pictures

STATISTICS = (
    "brightness", "contrast", "shadows", "highlights", "saturation", "colour variety", "warmth",
    "greenness", "highlight warmth", "highlight greenness", "sharpness", "noise", "flatness",
    "tones", "border", "corners", "streaks",
)  # fmt: skip
_SIDE, _THUMBNAIL = 224, 16
_SQUARE = Preprocessing(_SIDE, _SIDE)
_VIEWER = Viewer(_SQUARE, oversampling=2)
_PLACES = 256 ** np.arange(3)  # the cache holds float32, which has room for a pixel's three bytes
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True, eq=False)
class Measurements:
    """Of each image's central square."""

    statistics: np.ndarray  # a column for each of `STATISTICS`; NaN where an image is missing
    thumbnails: np.ndarray  # (n, 16, 16, 3) bytes
    missing: dict[int, str]  # why each image that could not be read could not, by position

    def arrays(self) -> dict[str, np.ndarray]:
        return {"statistics": self.statistics, "thumbnails": self.thumbnails}


@dataclass(slots=True, eq=False)
class MeasuredPicture(Picture):
    """It is measured when a model sees it, so that `pixel_statistics` need not decode it again."""

    figures: np.ndarray | None = None

    def _view(self, viewer: Viewer, content: bytes | Image.Image) -> np.ndarray:
        decoded, its = viewer.decode(content), viewer.preprocessing
        seen = square = viewer.fit(decoded)
        if replace(its, mean=_SQUARE.mean, std=_SQUARE.std) != _SQUARE:
            square = replace(viewer, preprocessing=_SQUARE).fit(decoded)
        self.figures = _measure(square)
        return seen


def pixel_statistics(images: Images, shelf: Shelf | None = None, bar: bool = False) -> Measurements:
    shelf, count = shelf or Shelf(None, b""), len(STATISTICS)
    job = ImageJob(shelf, count + _THUMBNAIL**2, _measure_each, shelf.save, bar, doing="Measuring")
    figures, missing = job.embed(list_pictures(images), skip_bad=True)
    packed = np.nan_to_num(figures[:, count:], copy=False).astype("<u4")
    thumbnails = packed.view(np.uint8).reshape(-1, _THUMBNAIL, _THUMBNAIL, 4)[..., :3]
    return Measurements(figures[:, :count].copy(), thumbnails, missing)


def _measure_each(pictures: Sequence[Picture]) -> Outcomes:
    def measured(picture: Picture) -> np.ndarray | BadImageError:
        if isinstance(picture, MeasuredPicture) and picture.figures is not None:
            return picture.figures
        try:
            return _measure(picture.pixels(_VIEWER))
        except BadImageError as fault:
            return fault

    with thread_pool() as pool:
        jobs = (pool.submit(list, map(measured, some)) for some in chunks(pictures, 16))
        for job in ahead(jobs, thread_count()):
            yield from job.result()


def _measure(pixels: np.ndarray) -> np.ndarray:
    """The statistics, and then the thumbnail.

    Most are logarithms, so that an edit moves each by about the same in any picture.
    """
    image = Image.fromarray(pixels)
    levels = np.asarray(image.convert("L"))
    grey, small = levels.astype(np.float32), np.asarray(image.reduce(4), np.float32)
    across, down = np.abs(np.diff(grey, axis=1)), np.abs(np.diff(grey, axis=0))
    fine, coarse = _detail(grey), _detail(small @ _LUMA)
    shares = np.bincount(levels.ravel(), minlength=256) / levels.size
    darkest, lightest = np.searchsorted(shares.cumsum(), [0.01, 0.99])
    cells = _pooled(grey, 7)
    rims = grey[2], grey[-3], grey[:, 2], grey[:, -3]
    statistics = [
        np.log(grey.mean() + 4),
        np.log(grey.std() + 2),
        np.log(darkest + 8),
        np.log(lightest + 8),
        *_colours(small.reshape(-1, 3)),
        np.median(np.log((_pooled(fine, 7) + 0.05) / (_pooled(coarse, 7) + 1))),  # not one mark's
        np.log(np.quantile(_pooled(fine, 14), 0.1) + 0.3),
        np.mean(across == 0) ** 0.5,
        np.log(np.abs(np.diff(shares)).sum() + 0.02),
        -np.log(min(rims[0].std() + rims[1].std(), rims[2].std() + rims[3].std()) + 2),
        np.log((cells[::6, ::6].mean() + 8) / (cells[2:-2, 2:-2].mean() + 8)),
        np.log((across.mean() + 0.2) / (down.mean() + 0.2)),
    ]
    thumbnail = np.asarray(image.reduce(_SIDE // _THUMBNAIL)) @ _PLACES
    return np.append(np.array(statistics), thumbnail).astype(np.float32)


def _detail(grey: np.ndarray) -> np.ndarray:
    """The mixed difference is blind to straight edges, and so mostly sees grain and texture."""
    return np.pad(np.diff(np.diff(grey, axis=0), axis=1) ** 2, (0, 1), "edge")


def _colours(colours: np.ndarray) -> list[float]:
    luma = colours @ _LUMA
    chroma = colours - luma[:, None]
    # In a toned picture, such as a sepia one, the lightness alone gives the colour.
    powers = np.vander((luma - luma.mean()) / 128, 4)
    unexplained = chroma - powers @ np.linalg.lstsq(powers, chroma, rcond=None)[0]
    figures = [np.log(np.abs(chroma).mean() + 1), np.log(unexplained.std() + 0.5)]
    for some in colours, colours[luma >= np.quantile(luma, 0.9)]:
        red, green, blue = np.log(some.mean(axis=0) + 8)
        figures += [red - blue, green - (red + blue) / 2]
    return figures


def _pooled(values: np.ndarray, cells: int) -> np.ndarray:
    return values.reshape(cells, -1, len(values)).mean(axis=1).reshape(cells, cells, -1).mean(2)


def file_facts(images: Images) -> dict[str, np.ndarray]:
    """Each file's `width` and `height`, and as text its `format`, `JPEG quality` and `camera`."""
    names = "width", "height", "format", "JPEG quality", "camera"
    facts = zip(*(_facts(picture.header()) for picture in list_pictures(images)), strict=True)
    return {name: np.array(values) for name, values in zip(names, facts, strict=True)}


def _facts(image: Image.Image) -> tuple[int, int, str, str, str]:
    quality, camera = "none", "none"
    if table := getattr(image, "quantization", {}).get(0):
        scale = 100 * sum(table) / 3688  # the sum of the standard's table, which is quality 50
        quality = str(round(100 - scale / 2 if scale <= 100 else 5000 / scale))
    # Asking a PNG for tags that its header does not hold would decode it.
    if "exif" in image.info or image.format == "TIFF":
        with suppress(Exception):  # damaged tags, in a picture that may well decode
            tags = map(image.getexif().get, (ExifTags.Base.Make, ExifTags.Base.Model))
            camera = " ".join(str(tag).strip("\0 ") for tag in tags if tag) or "none"
    return *image.size, f"{image.format or 'unsaved'} {image.mode}", quality, camera
