"""The second look: a picture cropped to its subject, with the background faded to grey."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from clipdebias.encoding.cache import digest
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.regions import HIDDEN

_FADED = 0.45  # of the cells
_SPREADS = 3.4  # the crop's side, in root-mean-square distances of the subject from its centre
_LEAST_SIDE = 0.4  # of the picture's shorter side


@dataclass(frozen=True, eq=False)
class CloseUp:
    mask: np.ndarray  # from `separate`
    view: Preprocessing  # over which the mask lies

    def fingerprint(self) -> bytes:
        return digest(b"close-up", self.mask.tobytes())

    def apply(self, image: Image.Image) -> Image.Image:
        """From an upright RGB picture to a square of the model's size."""
        from scipy import ndimage, special

        # Pairs are (down, across), in the picture's pixels.
        size, view = np.array(image.size[::-1]), self.view
        scaled = np.array(view.scaled_size(*image.size)[::-1])
        cell = size / scaled * (view.height, view.width) / self.mask.shape
        first = (size - cell * (np.array(self.mask.shape) - 1)) / 2  # the first cell's centre
        places = first + cell * np.indices(self.mask.shape).reshape(2, -1).T

        logits = special.logit(self.mask.clip(1e-6, 1 - 1e-6))
        shares = special.softmax(logits.ravel() / 2)  # softened, so that it spans a whole subject
        centre = shares @ places
        spread = (shares @ np.square(places - centre).sum(axis=1)) ** 0.5
        side = np.clip(_SPREADS * spread, _LEAST_SIDE * size.min(), size.min())
        top, left = corner = np.clip(centre - side / 2, 0, size - side)

        count = max(view.width, view.height)
        box = left, top, min(left + side, image.width), min(top + side, image.height)
        close = image.resize((count, count), Image.Resampling.BICUBIC, box)
        step, start = side / count / cell, (corner + side / count / 2 - first) / cell
        fine = ndimage.affine_transform(logits, step, start, close.size, order=1, mode="nearest")
        shown = 255 * special.expit(3 * (fine - np.quantile(logits, _FADED)))
        grey = Image.new("RGB", close.size, HIDDEN)
        return Image.composite(close, grey, Image.fromarray(shown.round().astype(np.uint8)))
