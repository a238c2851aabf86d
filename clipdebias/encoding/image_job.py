"""One call's images: those in the cache are read from it, and the rest encoded and saved."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
from tqdm import tqdm

from clipdebias._utils.threads import ahead, chunks, thread_count, thread_pool
from clipdebias.encoding.cache import Entry, Shelf
from clipdebias.encoding.sources import BadImageError, Picture

# For each picture in turn, its vector or the reason that it has none.
Outcomes = Generator[np.ndarray | BadImageError]

_SECONDS_BETWEEN_SAVES = 1.0
_INHERITED_PER_SAVE = 4096


def progress_bar(total: int, doing: str, unit: str, shown: bool) -> tqdm:
    # Batches end in bursts, so only the mean rate gives a steady estimate of the time left.
    return tqdm(total=total, desc=doing, unit=unit, delay=2, smoothing=0, disable=not shown)


@dataclass(frozen=True)
class ImageJob:
    shelf: Shelf
    width: int
    run: Callable[[Sequence[Picture]], Outcomes]  # called only if the cache misses
    save: Callable[[Sequence[Entry]], None]
    progress: bool
    former: Shelf | None = None  # the same vectors at revision 1, of which most are still right
    doing: str = "Encoding"

    def embed(self, pictures: list[Picture], skip_bad: bool) -> tuple[np.ndarray, dict[int, str]]:
        """The vectors, and the reason for each row that is NaN."""
        if self.shelf.cache:
            self._fingerprint(pictures)
        vectors = np.full((len(pictures), self.width), np.nan, np.float32)
        keys = (picture.key or b"row %d" % picture.row for picture in pictures)
        wanted = self.shelf.fill(vectors, keys)
        for key, vector in self._inherit({key: pictures[rows[0]] for key, rows in wanted.items()}):
            vectors[wanted.pop(key)] = vector

        missing: dict[int, str] = {}
        with closing(self._encode([pictures[rows[0]] for rows in wanted.values()])) as outcomes:
            for rows, outcome in zip(wanted.values(), outcomes, strict=True):
                if not isinstance(outcome, BadImageError):
                    vectors[rows] = outcome
                elif skip_bad:
                    missing |= {row: str(pictures[row].error(outcome.reason)) for row in rows}
                else:
                    raise outcome
        return vectors, dict(sorted(missing.items()))

    def _fingerprint(self, pictures: list[Picture]) -> None:
        def fingerprint(some: Sequence[Picture]) -> int:
            for picture in some:
                with suppress(BadImageError):  # raised again, in its turn, when it is decoded
                    picture.key = picture.key or picture.fingerprint()
            return len(some)

        bar = progress_bar(len(pictures), "Reading", "image", self.progress)
        with thread_pool() as pool, bar:
            jobs = (pool.submit(fingerprint, some) for some in chunks(pictures, 64))
            for job in ahead(jobs, thread_count()):
                bar.update(job.result())

    def _inherit(self, pictures: dict[bytes, Picture]) -> Iterator[Entry]:
        """Take over the former shelf's entries for the pictures that still look the same."""
        if self.former is None:
            return
        found = self.former.find(list(pictures))
        with thread_pool() as pool:
            while entries := list(islice(found, _INHERITED_PER_SAVE)):
                alike = pool.map(Picture.looks_as_before, (pictures[key] for key, _ in entries))
                kept = list(compress(entries, alike))
                self.save(kept)
                yield from kept

    def _encode(self, pictures: list[Picture]) -> Outcomes:
        """Run the model, saving as it goes and when it is stopped for any reason."""
        if not pictures:
            return
        unsaved: list[Entry] = []
        saved_at = time.monotonic()
        outcomes = self.run(pictures)
        try:
            with progress_bar(len(pictures), self.doing, "image", self.progress) as bar:
                for picture, outcome in zip(pictures, outcomes, strict=True):
                    if picture.key and not isinstance(outcome, BadImageError):
                        unsaved.append((picture.key, outcome))
                    if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        self.save(unsaved)
                        unsaved, saved_at = [], time.monotonic()
                    bar.update()
                    yield outcome
        finally:
            self.save(unsaved)
            outcomes.close()
