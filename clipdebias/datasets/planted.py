"""Pictures with a planted background bias, made from what scikit-learn installs."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_sample_images

SHAPES = ("circle", "square")
SCENES = ("temple", "flower")
_SIZE = 224


@dataclass(frozen=True)
class Planted:
    images: list[Image.Image]
    label: np.ndarray
    background: np.ndarray


def shapes_on_photos(count: int, agreement: float, seed: int) -> Planted:
    """Circles and squares, of which the share `agreement` are on their own class's photo."""
    rng, photos = np.random.default_rng(seed), _photos()
    classes = np.arange(count) % 2
    is_exception = np.arange(count) >= round(agreement * count)
    scenes = classes ^ is_exception
    images = [
        _with_shape(_crop(photos[scene], rng), SHAPES[shape], rng)
        for shape, scene in zip(classes, scenes, strict=True)
    ]
    return Planted(images, np.array(SHAPES)[classes], np.array(SCENES)[scenes])


def bare_backgrounds(count: int, seed: int) -> list[Image.Image]:
    """Crops of both photos, with no shape on them."""
    rng, photos = np.random.default_rng(seed), _photos()
    return [_crop(photos[index % 2], rng) for index in range(count)]


def _photos() -> list[Image.Image]:
    return [Image.fromarray(photo) for photo in load_sample_images().images]


def _crop(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = int(min(photo.size) * rng.uniform(0.6, 1))
    left, top = (int(rng.integers(extent - side + 1)) for extent in photo.size)
    crop = photo.crop((left, top, left + side, top + side)).resize((_SIZE, _SIZE))
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def _with_shape(image: Image.Image, shape: str, rng: np.random.Generator) -> Image.Image:
    side = int(rng.integers(50, 90))
    left, top = rng.integers(10, _SIZE - side - 10, size=2).tolist()
    pen = ImageDraw.Draw(image)
    draw = pen.ellipse if shape == "circle" else pen.rectangle
    colour = tuple(rng.integers(0, 256, size=3).tolist())
    draw((left, top, left + side, top + side), fill=colour, outline="white", width=3)
    return image
