"""Recover Waterbirds' masks from CUB's photos, for want of CUB's `segmentations` folder.

A Waterbirds image is a CUB photo with a new background, so the bird is where the two agree.
"""

import io
from pathlib import Path

import numpy as np
import typer
from PIL import Image
from scipy import ndimage
from tqdm.contrib.concurrent import thread_map

from clipdebias import list_images
from clipdebias.datasets.waterbirds import load_waterbirds

_MOST_LEVELS = 7  # of difference between blurred pixels that JPEG's rounding explains
_LEAST_LIKENESS = 0.6  # of the fine detail around a pixel, from -1 to 1
_SMALLEST_PART = 0.1  # of the largest: a branch may cut a bird in two, but specks agree by chance


def blurred(pixels, side):
    return ndimage.uniform_filter(pixels, side, axes=(0, 1))


def agreement(one, other):
    """Where two RGB arrays have the same colours or, as a bird may be see-through, one texture."""
    same_colour = blurred(np.abs(blurred(one - other, 3)).max(axis=2), 3) < _MOST_LEVELS
    a, b = (grey - blurred(grey, 5) for grey in (one.mean(axis=2), other.mean(axis=2)))
    likeness = blurred(2 * a * b, 7) / (blurred(a * a + b * b, 7) + 1)
    # The bird's outline is in both pictures, and would pass for texture on either side of it.
    return same_colour | ndimage.binary_erosion(likeness > _LEAST_LIKENESS, iterations=3)


def bird_mask(composite, original, box):
    """The bird's pixels, from two PIL images and its (left, top, right, bottom)."""
    # Saved as the composite was, the bird's colours bleed alike in both.
    original.convert("RGB").save(saved := io.BytesIO(), "JPEG", qtables=composite.quantization)
    left, top, right, bottom = np.round(box).astype(int).clip(0)
    inside = np.s_[top:bottom, left:right]
    pair = (np.asarray(image, np.float32)[inside] for image in (composite, Image.open(saved)))
    parts, _ = ndimage.label(ndimage.binary_opening(agreement(*pair), iterations=2))
    sizes = np.bincount(parts.ravel(), minlength=2)[1:]
    bird = np.isin(parts, 1 + np.flatnonzero(sizes >= _SMALLEST_PART * sizes.max()))
    mask = np.zeros(composite.size[::-1], bool)
    # Blurring has moved the edge inwards.
    mask[inside] = ndimage.binary_fill_holes(ndimage.binary_dilation(bird, iterations=2))
    return mask


def main(waterbirds: Path, cub_images: Path, boxes: Path, out: Path):
    data = load_waterbirds(waterbirds)
    rows = np.arange(len(data.split))
    originals = {Path(path).name: path for path in list_images(cub_images)}

    def write(path, box, target):
        with Image.open(path) as composite, Image.open(originals[path.name]) as original:
            mask = bird_mask(composite, original, box)
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save(target)

    thread_map(write, data.paths(rows), data.boxes(boxes, rows), data.mask_paths(out, rows))


if __name__ == "__main__":
    typer.run(main)
