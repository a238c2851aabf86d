"""All that the audit takes from a picture, with each file decoded once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.measuring import MeasuredPicture, file_facts
from clipdebias.encoding.results import Parts
from clipdebias.encoding.sources import Source

_TIMED = 64  # pictures
_SHORT_WAIT, _FIRST_WAIT = 150, 90  # seconds: for the whole, or else for a sample
FEWEST_SAMPLED, _MOST_SAMPLED = 500, 3000


@dataclass(frozen=True, eq=False)
class Seen:
    """Arrays with an entry for each of `rows`, which are in order."""

    rows: np.ndarray
    vectors: dict[str, np.ndarray]  # `whole`, and the other fields of `Parts` if there are any
    pixels: dict[str, np.ndarray]  # `statistics` and `thumbnails`, if the files are at hand
    facts: dict[str, np.ndarray]

    @property
    def parts(self) -> Parts | None:
        return Parts(**self.vectors) if "masks" in self.vectors else None

    def __add__(self, other: "Seen") -> "Seen":
        rows = np.append(self.rows, other.rows)
        order = np.argsort(rows)

        def joined(field: str) -> dict[str, np.ndarray]:
            ours, theirs = getattr(self, field), getattr(other, field)
            return {name: np.concatenate([ours[name], theirs[name]])[order] for name in ours}

        return Seen(rows[order], joined("vectors"), joined("pixels"), joined("facts"))


def pictures_of(images: Sequence[Source], rows: np.ndarray) -> list[MeasuredPicture]:
    return [MeasuredPicture(row, images[row]) for row in rows.tolist()]


def look(images: Sequence[Source], rows: np.ndarray, encoder: Encoder, subject: str | None) -> Seen:
    rows = np.sort(rows)  # packed pictures are quickest to read in their own order
    pictures = pictures_of(images, rows)
    facts = file_facts(pictures)  # first, as it meets most bad files before the long wait
    if subject is None:
        vectors = {"whole": encoder.images(pictures)}
    else:
        vectors = vars(encoder.separate(pictures, subject=subject))
    return Seen(rows, vectors, encoder.pixel_statistics(pictures).arrays(), facts)


def look_in_stages(
    order: np.ndarray,
    look_at: Callable[[np.ndarray], Seen],
    fewest: int,
    on_sample: Callable[[Seen], object],
) -> Seen:
    """If the wait will be long, hand over the start of `order` first: `fewest` rows or more."""
    fewest = max(fewest, FEWEST_SAMPLED)
    if len(order) < 2 * fewest:
        return look_at(order)
    started = time.monotonic()
    seen = look_at(order[:_TIMED])
    rate = _TIMED / max(time.monotonic() - started, 1e-3)
    if len(order) > _SHORT_WAIT * rate:
        size = min(int(round(_FIRST_WAIT * rate, -2)), _MOST_SAMPLED, len(order) // 2)
        seen += look_at(order[_TIMED : max(size, fewest)])
        on_sample(seen)
    return seen + look_at(order[len(seen.rows) :])
