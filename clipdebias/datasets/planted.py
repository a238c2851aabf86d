"""Pictures with a planted bias. The shapes need only what scikit-learn installs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_sample_images

from clipdebias._utils.outputs import as_csv, replacing
from clipdebias.encoding.decoding import as_seen

SHAPES = ("circle", "square")
SCENES = ("temple", "flower")
_SIZE = 224
_DEMO_SPLITS = ("train", 200, 0.97), ("validation", 60, 0.5), ("test", 120, 0.5)


@dataclass(frozen=True)
class Planted:
    """Pictures whose background goes with their class, and the truth about each.

    Parameters
    ----------
    images, label, background : sequences
        Stored as the attributes below.

    Attributes
    ----------
    images : list of PIL images
        Of 224 by 224 pixels.
    label : array of str
        Each one's class.
    background : array of str
        Each one's scene.

    Examples
    --------
    >>> from clipdebias.datasets.planted import shapes_on_photos
    >>> planted = shapes_on_photos(2, agreement=1.0, seed=0)
    >>> planted.images[0].size, planted.label.tolist(), planted.background.tolist()
    ((224, 224), ['circle', 'square'], ['temple', 'flower'])
    """

    images: list[Image.Image]
    label: np.ndarray
    background: np.ndarray


def shapes_on_photos(count: int, agreement: float, seed: int) -> Planted:
    """Circles, mostly on a photo of a temple, and squares, mostly on one of a flower.

    Parameters
    ----------
    count : int
        How many pictures to draw.
    agreement : float
        The share that are on their own class's photo. 0.5 is no bias.
    seed : int
        Decides the crops, and the shapes' sizes, places and colours.

    Returns
    -------
    Planted
        The pictures, with the classes in turn and those against the bias last.

    Examples
    --------
    >>> from clipdebias.datasets.planted import shapes_on_photos
    >>> planted = shapes_on_photos(8, agreement=0.75, seed=0)
    >>> planted.background[planted.label == "circle"].tolist()
    ['temple', 'temple', 'temple', 'flower']
    """
    rng, photos = np.random.default_rng(seed), _photos()
    classes = np.arange(count) % 2
    is_exception = np.arange(count) >= round(agreement * count)
    scenes = classes ^ is_exception
    images = [
        _with_shape(_crop(photos[scene], rng), SHAPES[shape], rng)
        for shape, scene in zip(classes, scenes, strict=True)
    ]
    return Planted(images, np.array(SHAPES)[classes], np.array(SCENES)[scenes])


def watermarked_shapes(count: int, agreement: float, seed: int) -> Planted:
    """Draw circles and squares on coloured clutter, with a watermark that goes with the circles.

    Parameters
    ----------
    count : int
        How many pictures to draw.
    agreement : float
        The share of circles that have the watermark, and of squares that lack it.
    seed : int
        Decides the colours, sizes and places.

    Returns
    -------
    Planted
        Its `background` is "watermark" or "none".

    Examples
    --------
    >>> from clipdebias.datasets.planted import watermarked_shapes
    >>> watermarked_shapes(2, 1.0, seed=0).background.tolist()
    ['watermark', 'none']
    """
    rng, classes = np.random.default_rng(seed), np.arange(count) % 2
    is_marked = (classes == 0) ^ (np.arange(count) >= round(agreement * count))
    images = [_with_shape(_colours(rng), SHAPES[shape], rng) for shape in classes]
    for image in compress(images, is_marked):
        spot = int(rng.integers(5, 70)), int(rng.integers(5, 190))
        ImageDraw.Draw(image).text(
            spot, "© PhotoBank", "white", font_size=24, stroke_width=1, stroke_fill="grey"
        )
    return Planted(images, np.array(SHAPES)[classes], np.where(is_marked, "watermark", "none"))


def bare_backgrounds(count: int, seed: int) -> list[Image.Image]:
    """Crops of the two photos behind `shapes_on_photos`, with no shape on them.

    Parameters
    ----------
    count : int
        How many to make.
    seed : int
        Decides the crops.

    Returns
    -------
    list of PIL images
        The temple and the flower in turn, to embed as a pool of backgrounds.

    Examples
    --------
    >>> from clipdebias.datasets.planted import bare_backgrounds
    >>> [image.size for image in bare_backgrounds(2, seed=0)]
    [(224, 224), (224, 224)]
    """
    rng, photos = np.random.default_rng(seed), _photos()
    return [_crop(photos[index % 2], rng) for index in range(count)]


def _photos() -> list[Image.Image]:
    return [Image.fromarray(photo) for photo in load_sample_images().images]


def _colours(rng: np.random.Generator) -> Image.Image:
    spots = rng.integers(30, 200, size=(5, 5, 3), dtype=np.uint8)
    image = Image.fromarray(spots).resize((_SIZE, _SIZE))
    for corners in rng.integers(_SIZE, size=(3, 6)).tolist():  # so that the shape is not alone
        ImageDraw.Draw(image).polygon(corners, tuple(rng.integers(256, size=3).tolist()))
    return image


def _crop(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = int(min(photo.size) * rng.uniform(0.6, 1))
    left, top = (int(rng.integers(extent - side + 1)) for extent in photo.size)
    crop = photo.crop((left, top, left + side, top + side)).resize((_SIZE, _SIZE))
    return ImageOps.mirror(crop) if rng.random() < 0.5 else crop


def _with_shape(image: Image.Image, shape: str, rng: np.random.Generator) -> Image.Image:
    side = int(rng.integers(32, 64))
    left, top = rng.integers(10, _SIZE - side - 10, size=2).tolist()
    pen = ImageDraw.Draw(image)
    draw = pen.ellipse if shape == "circle" else pen.rectangle
    colour = tuple(rng.integers(0, 256, size=3).tolist())
    draw((left, top, left + side, top + side), fill=colour, outline="white", width=3)
    return image


def pasted_on_scenes(
    subjects: Mapping[str, Sequence[str]],
    scenes: Mapping[str, Sequence[str]],
    count: int,
    agreement: float,
    seed: int,
) -> Planted:
    """Round cut-outs of each class's photos, pasted on photos of scenes.

    Parameters
    ----------
    subjects : mapping
        Each class's image files, which are used in turn.
    scenes : mapping
        Each scene's image files. A class's own scene is the one in the same position.
    count : int
        How many pictures to make.
    agreement : float
        The share that are on their own class's scene.
    seed : int
        Decides the scenes' photos, and the cut-outs' sizes and places.

    Returns
    -------
    Planted
        The pictures, with the classes in turn and those against the bias last.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from clipdebias.datasets.planted import pasted_on_scenes
    >>> temple, flower = load_sample_images().filenames
    >>> subjects = {"building": [temple], "plant": [flower]}
    >>> scenes = {"garden": [flower], "town": [temple]}
    >>> planted = pasted_on_scenes(subjects, scenes, count=4, agreement=0.5, seed=0)
    >>> planted.background[planted.label == "building"].tolist()
    ['garden', 'town']
    """
    if len(scenes) != len(subjects):
        raise ValueError(f"{len(subjects)} classes need as many scenes, not {len(scenes)}")
    rng, kinds = np.random.default_rng(seed), len(subjects)
    classes = np.arange(count) % kinds
    turn = 1 + np.arange(count) // kinds % (kinds - 1)
    places = (classes + turn * (np.arange(count) >= round(agreement * count))) % kinds
    label, background = np.array(list(subjects))[classes], np.array(list(scenes))[places]
    images = []
    for row, (name, place) in enumerate(zip(label, background, strict=True)):
        image = _square(scenes[place][int(rng.integers(len(scenes[place])))], _SIZE)
        side = int(rng.integers(80, 120))
        ImageDraw.Draw(disc := Image.new("L", (side, side))).ellipse((0, 0, side, side), 255)
        subject = _square(subjects[name][row // kinds % len(subjects[name])], side)
        left, top = rng.integers(_SIZE - side, size=2).tolist()
        image.paste(subject, (left, top), disc)
        images.append(image)
    return Planted(images, label, background)


def save_demo_folder(folder: str | os.PathLike[str]) -> Path:
    """Write the demo's 380 pictures in CLASS/ subfolders, with a table of them.

    Parameters
    ----------
    folder : path
        Where to write. It is made if need be.

    Returns
    -------
    Path
        The table, `labels.csv`, with each picture's label, background (as `attribute`) and split.

    Examples
    --------
    >>> import tempfile
    >>> from clipdebias.datasets.planted import save_demo_folder
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lines = save_demo_folder(folder).read_text("utf-8-sig").splitlines()
    >>> lines[:2]
    ['path,label,attribute,split', 'circle/train-000.jpg,circle,temple,train']
    """
    rows = []
    for seed, (split, count, agreement) in enumerate(_DEMO_SPLITS):
        planted = shapes_on_photos(count, agreement, seed)
        entries = zip(planted.images, planted.label, planted.background, strict=True)
        for number, (image, label, background) in enumerate(entries):
            name = f"{label}/{split}-{number:03}.jpg"
            with replacing(Path(folder, name)) as file:
                image.save(file, "JPEG", quality=95)
            rows.append((name, label, background, split))
    names, table = ("path", "label", "attribute", "split"), Path(folder, "labels.csv")
    with replacing(table) as file:
        file.write(as_csv(dict(zip(names, zip(*rows, strict=True), strict=True))))
    return table


def _square(path: str, side: int) -> Image.Image:
    with Image.open(path) as image:
        return ImageOps.fit(as_seen(image), (side, side))
