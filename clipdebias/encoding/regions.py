"""Hiding an image's subject or its background, by a mask or a box."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from clipdebias.encoding.cache import digest
from clipdebias.encoding.decoding import open_image, upright
from clipdebias.encoding.geometry import Box

Mask = str | os.PathLike[str] | Image.Image | np.ndarray
Part = Literal["foreground", "background"]
HIDDEN = (128, 128, 128)


@dataclass(frozen=True, eq=False)
class Region:
    """The part of one picture to keep, given where its subject is."""

    keep: Part
    subject: Mask | Box

    def fingerprint(self) -> bytes:
        if isinstance(self.subject, tuple):
            return digest(self.keep.encode(), repr(self.subject).encode())
        mask = _read_mask(self.subject)
        return digest(self.keep.encode(), repr(mask.shape).encode(), np.packbits(mask).tobytes())

    def apply(self, image: Image.Image) -> Image.Image:
        """Paint the other part of an upright RGB picture grey."""
        if isinstance(self.subject, tuple):
            left, top, right, bottom = (round(edge) for edge in self.subject)
            mask = Image.new("1", image.size)
            mask.paste(1, (left, top, right, bottom))
            if mask.getbbox() is None:
                raise ValueError(f"its box {self.subject} covers none of its {image.size} pixels")
        else:
            mask = Image.fromarray(_read_mask(self.subject))
            if mask.size != image.size:
                raise ValueError(f"its size is {image.size}, but its mask's is {mask.size}")
        grey = Image.new("RGB", image.size, HIDDEN)
        inside, outside = (image, grey) if self.keep == "foreground" else (grey, image)
        return Image.composite(inside, outside, mask)


def regions_from(
    keep: Part, masks: Iterable[Mask] | None, boxes: ArrayLike | None, count: int
) -> list[Region]:
    """Check that each of `count` images has one mask or one box."""
    if (masks is None) == (boxes is None):
        raise ValueError("give either masks= or boxes=")
    if masks is not None:
        if isinstance(masks, str | os.PathLike | Image.Image):
            masks = [masks]
        regions = [Region(keep, mask) for mask in masks]
    else:
        edges = np.atleast_2d(np.asarray(boxes, float))
        if edges.shape[1:] != (4,):
            raise ValueError(f"boxes must have shape (n, 4), not {edges.shape}")
        proper = np.isfinite(edges).all(axis=1) & (edges[:, 2:] > edges[:, :2]).all(axis=1)
        if not proper.all():
            row = int(proper.argmin())
            raise ValueError(
                f"boxes[{row}] is {edges[row].tolist()}, not (left, top, right, bottom) in pixels"
            )
        regions = [Region(keep, tuple(box)) for box in edges.tolist()]
    if len(regions) != count:
        raise ValueError(f"there are {count} images but {len(regions)} masks or boxes")
    return regions


def _read_mask(mask: Mask) -> np.ndarray:
    """True on the subject, whether the mask is 0/1, 0/255, soft, labelled or a cut-out."""
    if isinstance(mask, str | os.PathLike):
        try:
            mask = upright(open_image(Path(mask).read_bytes()))
        except (OSError, ValueError) as error:
            raise ValueError(f"its mask {mask} cannot be read: {error}") from error
    if isinstance(mask, Image.Image):
        alpha = mask.convert("RGBA").getchannel("A") if mask.has_transparency_data else None
        if alpha is not None and np.asarray(alpha).min() < 255:
            mask = alpha
        mask = np.asarray(mask.convert("RGB")).max(axis=2) if len(mask.getbands()) > 1 else mask
    values = np.asarray(mask)
    if values.ndim != 2:
        raise ValueError(f"its mask must have shape (height, width), not {values.shape}")
    brightest = values.max()
    graded = values.dtype.kind == "f" or brightest > 127
    return values > (brightest / 2 if graded else 0)
