"""Planting a bias in real data, after Kim et al. (2019) and Arjovsky et al. (2019)."""

import colorsys
import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image, ImageOps
from scipy.stats import truncnorm

from clipdebias._utils.labels import encode_labels
from clipdebias.encoding.decoding import as_seen

# Ten hues, alternately vivid and pale, so that neighbours differ in more than hue.
PALETTE = np.array(
    [colorsys.hsv_to_rgb(d / 10, *((0.8, 0.9), (0.6, 0.7))[d % 2]) for d in range(10)]
)
_BINS = 8


def resample(
    y: ArrayLike, attribute: ArrayLike, rho: float, *, pairing: Mapping | None = None, seed: int = 0
) -> np.ndarray:
    """The most rows, with none twice, in which the share `rho` of each class has its own value.

    The classes come out equally large, and the other values share the rest of each.

    Parameters
    ----------
    y, attribute : (n,) labels
        Each row's class, and its value of the attribute that is to become a shortcut.
    rho : float
        From 0 to 1. With two values, the Pearson correlation is 2·rho - 1.
    pairing : mapping, optional
        Each class's own attribute value. By default they pair in sorted order.
    seed : int
        Decides which rows are picked.

    Returns
    -------
    array of int
        The rows' numbers, in order.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.biasing import resample
    >>> y, place = np.repeat([0, 1], 18), np.tile([0, 1], 18)
    >>> rows = resample(y, place, rho=0.9)
    >>> len(rows), float(np.mean(y[rows] == place[rows]))
    (20, 0.9)
    """
    if not 0 <= rho <= 1:
        raise ValueError(f"rho must be from 0 to 1, not {rho}")
    classes, class_codes = encode_labels(y, "y")
    values, codes = encode_labels(attribute, "attribute", len(class_codes))
    own: Mapping[Hashable, Hashable] = pairing or {
        label: values[index % len(values)] for index, label in enumerate(classes)
    }
    if len(values) < 2 or any(own.get(label) not in values for label in classes):
        raise ValueError(f"each class must pair with one of two or more values, here {values[:10]}")
    grid = np.full((len(classes), len(values)), (1 - rho) / (len(values) - 1))
    grid[np.arange(len(classes)), [values.index(own[label]) for label in classes]] = rho
    cells, shares = class_codes * len(values) + codes, grid.ravel()
    room = np.bincount(cells, minlength=len(shares)) / shares.clip(1e-12)
    if not (size := room[shares > 0].min()):
        label, value = divmod(int(np.argmax((room == 0) & (shares > 0))), len(values))
        raise ValueError(f"no row is {classes[label]} / {values[value]}, which rho={rho} needs")
    rng = np.random.default_rng(seed)
    picks = (
        rng.permutation(np.flatnonzero(cells == c))[: round(size * s)] for c, s in enumerate(shares)
    )
    return np.sort(np.concatenate(list(picks)))


def resample_table(
    table: pd.DataFrame,
    rho: float,
    *,
    label: str = "label",
    attribute: str = "attribute",
    pairing: Mapping | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """The rows of a table that `resample` picks.

    Parameters
    ----------
    table : DataFrame
        A row for each image.
    rho : float
        From 0 to 1. With two values, the Pearson correlation is 2·rho - 1.
    label, attribute : str
        The columns of classes and of attribute values.
    pairing : mapping, optional
        Each class's own attribute value. By default they pair in sorted order.
    seed : int
        Decides which rows are picked.

    Returns
    -------
    DataFrame
        Those rows, with their index.

    Examples
    --------
    >>> import pandas as pd
    >>> from clipdebias.datasets.biasing import resample_table
    >>> table = pd.DataFrame({"label": ["cat", "cat", "dog", "dog"], "place": ["in", "out"] * 2})
    >>> resample_table(table, 1.0, attribute="place")
      label place
    0   cat    in
    3   dog   out
    """
    return table.iloc[resample(table[label], table[attribute], rho, pairing=pairing, seed=seed)]


@dataclass(frozen=True, eq=False)
class Coloured:
    """Tinted digits, as `colour_digits` returns them.

    Parameters
    ----------
    images, bins : arrays
        Stored as the attributes below.

    Attributes
    ----------
    images : (n, 3, height, width) array
        From 0 to 1.
    bins : (n, 3) array of int
        Each channel's level, from 0 to 7, which is the bias label.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.biasing import colour_digits
    >>> digits = np.full((10, 28, 28), 255, np.uint8)
    >>> coloured = colour_digits(digits, np.arange(10), variance=0.02)
    >>> coloured.images.shape, coloured.bins.shape
    ((10, 3, 28, 28), (10, 3))
    """

    images: np.ndarray
    bins: np.ndarray


def colour_digits(digits: np.ndarray, hues: np.ndarray, variance: float, seed: int = 0) -> Coloured:
    """Colored MNIST: tint each digit with a colour near `PALETTE[hue]`.

    Parameters
    ----------
    digits : (n, height, width) array of bytes
        Light digits on black.
    hues : (n,) array of int
        From 0 to 9: the labels for a biased set, and random ones for a fair set.
    variance : float
        Of each channel's Gaussian, which is truncated to 0-1. Smaller is more biased.
    seed : int
        Decides the colours.

    Returns
    -------
    Coloured
        The images, and their colours in bins.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.biasing import colour_digits
    >>> digits = np.full((10, 28, 28), 255, np.uint8)
    >>> colour_digits(digits, np.arange(10), variance=1e-6).bins[0]  # a zero is red
    array([7, 1, 1])
    """
    means, spread = PALETTE[hues], variance**0.5
    limits = -means / spread, (1 - means) / spread
    colours = truncnorm.rvs(*limits, means, spread, random_state=seed).astype(np.float32)
    images = digits[:, None].astype(np.float32) * (colours[..., None, None] / 255)
    return Coloured(images, np.minimum(colours * _BINS, _BINS - 1).astype(int))


def red_green_digits(
    digits: np.ndarray, labels: np.ndarray, agreement: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two-colour MNIST, in which the colour can predict the label better than the digit does.

    Parameters
    ----------
    digits : (n, height, width) array of bytes
        Light digits on black.
    labels : (n,) array of int
        The digits' values, from 0 to 9.
    agreement : float
        The chance that an image's colour is its label.
    seed : int
        Decides the wrong labels and the colours.

    Returns
    -------
    images : (n, 2, height, width) array
        From 0 to 1, with each digit in one channel.
    y : (n,) array of int
        1 for a digit under five and otherwise 0, but with a quarter of them flipped.
    colour : (n,) array of int
        Each digit's channel.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.datasets.biasing import red_green_digits
    >>> digits = np.full((10, 28, 28), 255, np.uint8)
    >>> images, y, colour = red_green_digits(digits, np.arange(10), agreement=1.0)
    >>> images.shape, bool((y == colour).all())
    ((10, 2, 28, 28), True)
    """
    rng = np.random.default_rng(seed)
    y = (labels < 5) ^ (rng.random(len(labels)) < 0.25)
    colour = y ^ (rng.random(len(labels)) >= agreement)
    images = (
        digits[:, None] / np.float32(255) * np.eye(2, dtype=np.float32)[1 * colour, :, None, None]
    )
    return images, 1 * y, 1 * colour


def brightness_labels(paths: Iterable[str | os.PathLike[str]]) -> np.ndarray:
    """Sort pictures into thirds by the luminance at their centre.

    Parameters
    ----------
    paths : iterable of paths
        The image files.

    Returns
    -------
    array of str
        "dark" or "bright" for the outer thirds, and "" for the middle one.

    Examples
    --------
    >>> import tempfile
    >>> from PIL import Image
    >>> from clipdebias.datasets.biasing import brightness_labels
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     shades = {f"{folder}/{level}.png": level for level in (240, 10, 120)}
    ...     for path, level in shades.items():
    ...         Image.new("L", (32, 32), level).save(path)
    ...     print(brightness_labels(list(shades)))
    ['bright' 'dark' '']
    """

    def luminance(path: str | os.PathLike[str]) -> float:
        with Image.open(path) as image:
            image.draft("L", (64, 64))
            small = ImageOps.fit(as_seen(image).convert("L"), (32, 32))
        return float(np.asarray(small)[8:24, 8:24].mean())

    levels = np.array([luminance(path) for path in paths])
    return np.array(["dark", "", "bright"])[
        np.digitize(levels, np.quantile(levels, [1 / 3, 2 / 3]))
    ]


def age_labels(ages: ArrayLike) -> np.ndarray:
    """Sort ages into two groups, with a gap between them.

    Parameters
    ----------
    ages : (n,) array
        In years.

    Returns
    -------
    array of str
        "young" up to 29, "old" from 40, and otherwise "".

    Examples
    --------
    >>> from clipdebias.datasets.biasing import age_labels
    >>> age_labels([25, 35, 60]).tolist()
    ['young', '', 'old']
    """
    return np.array(["young", "", "old"])[np.digitize(np.asarray(ages), [30, 40])]
