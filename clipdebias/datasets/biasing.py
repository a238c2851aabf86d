"""Planting a bias in real data, after Kim et al. (2019) and Arjovsky et al. (2019)."""

import colorsys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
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
    y: Any, attribute: Any, rho: float, *, pairing: Mapping | None = None, seed: int = 0
) -> np.ndarray:
    """The most rows, with none twice, in which the share `rho` of each class has its own value.

    `pairing` gives each class's own attribute value; by default they pair in sorted order. The
    classes come out equally large, and the other values share the rest. With two values, the
    Pearson correlation is 2·rho - 1.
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
    **options: Any,
) -> pd.DataFrame:
    """The rows that `resample` picks, with their index. Options are `resample`'s."""
    return table.iloc[resample(table[label], table[attribute], rho, **options)]


@dataclass(frozen=True, eq=False)
class Coloured:
    images: np.ndarray  # (n, 3, height, width), from 0 to 1
    bins: np.ndarray  # (n, 3): each channel's level, from 0 to 7, which is the bias label


def colour_digits(digits: np.ndarray, hues: np.ndarray, variance: float, seed: int = 0) -> Coloured:
    """Tint (n, height, width) bytes, each near the colour `PALETTE[hue]`.

    Pass the labels as `hues` for a biased set, and random ones for a fair set. Each channel is
    Gaussian with this variance, truncated to 0-1.
    """
    means, spread = PALETTE[hues], variance**0.5
    limits = -means / spread, (1 - means) / spread
    colours = truncnorm.rvs(*limits, means, spread, random_state=seed).astype(np.float32)
    images = digits[:, None].astype(np.float32) * (colours[..., None, None] / 255)
    return Coloured(images, np.minimum(colours * _BINS, _BINS - 1).astype(int))


def red_green_digits(
    digits: np.ndarray, labels: np.ndarray, agreement: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two-channel images, whether each digit is under five (25% wrong), and each one's channel."""
    rng = np.random.default_rng(seed)
    y = (labels < 5) ^ (rng.random(len(labels)) < 0.25)
    colour = y ^ (rng.random(len(labels)) >= agreement)
    images = (
        digits[:, None] / np.float32(255) * np.eye(2, dtype=np.float32)[1 * colour, :, None, None]
    )
    return images, 1 * y, 1 * colour


def brightness_labels(paths: list[str]) -> np.ndarray:
    """ "dark" or "bright" for the outer thirds by luminance at the centre, and otherwise ""."""

    def luminance(path: str) -> float:
        with Image.open(path) as image:
            image.draft("L", (64, 64))
            small = ImageOps.fit(as_seen(image).convert("L"), (32, 32))
        return float(np.asarray(small)[8:24, 8:24].mean())

    levels = np.array([luminance(path) for path in paths])
    return np.array(["dark", "", "bright"])[
        np.digitize(levels, np.quantile(levels, [1 / 3, 2 / 3]))
    ]


def age_labels(ages: np.ndarray) -> np.ndarray:
    """ "young" up to 29, "old" from 40, and otherwise ""."""
    return np.array(["young", "", "old"])[np.digitize(ages, [30, 40])]
