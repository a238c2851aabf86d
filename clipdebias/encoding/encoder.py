"""The public encoder: it answers from the cache, and runs a model for the rest."""

import json
import os
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from clipdebias.encoding.cache import Cache, default_folder, digest
from clipdebias.encoding.checkpoint import Activation, find_checkpoint
from clipdebias.encoding.prefetch import ahead, chunks, thread_count, thread_pool
from clipdebias.encoding.regions import Mask, Part, regions_from
from clipdebias.encoding.sources import BadImageError, Images, Picture, list_sources

if TYPE_CHECKING:
    from clipdebias.encoding.image_runner import ImageRunner
    from clipdebias.encoding.text_runner import TextRunner
    from clipdebias.encoding.towers.loading import Model

Precision = Literal["exact", "auto", "fast"]

_PIPELINE_VERSION = 1  # part of every cache key: raise it when the same input should embed anew
_PROMPTS_PER_STEP = 2048
_SECONDS_BETWEEN_SAVES = 1.0


@dataclass(frozen=True)
class PartialEmbeddings:
    """What `Encoder.try_images` could read."""

    embeddings: np.ndarray
    """(n, d), a row for every image given, so that labels still line up. Missing rows are NaN."""
    missing: dict[int, str]
    """The reason for each missing row, by row number."""

    @property
    def found(self) -> np.ndarray:
        """A boolean mask of the rows that were read."""
        return ~np.isnan(self.embeddings[:, 0])


class Encoder:
    """A frozen CLIP model. Every method returns (n, d) float32 unit rows, in the order given.

    Parameters
    ----------
    model, pretrained
        As in open_clip: an architecture with a tag or a weights file, or `"hf-hub:org/name"`
        or `"local-dir:folder"` alone.
    device
        `"auto"` takes CUDA, then MPS, then the CPU. `"all"` takes every CUDA GPU. Otherwise a
        torch device name, or a list of them.
    precision
        By cosine to open_clip in float32: `"exact"` (each image at least 0.99999), `"auto"`
        (mean at least 0.9999) or `"fast"` (mean at least 0.998, each image 0.99).
    cache
        True for the user's cache folder, False for none, or a folder.
    batch_size
        Images per batch. By default it suits the model and the device.
    activation
        `"gelu"` or `"quick_gelu"`, for a weights file of an architecture that comes with both.
    progress
        Whether work that lasts over two seconds shows a bar.
    """

    def __init__(
        self,
        model: str = "ViT-B-32",
        pretrained: str | os.PathLike[str] = "openai",
        *,
        device: str | Sequence[str] = "auto",
        precision: Precision = "auto",
        cache: bool | str | os.PathLike[str] = True,
        batch_size: int | None = None,
        activation: Activation | None = None,
        progress: bool = True,
    ) -> None:
        if precision not in get_args(Precision):
            raise ValueError(f"precision must be 'exact', 'auto' or 'fast', not {precision!r}")
        if batch_size is not None and batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self.model, self.pretrained = model, os.fspath(pretrained or "")
        self.device, self.precision = _checked_device(device), precision
        self.batch_size, self.progress = batch_size, progress
        self._cache = Cache(default_folder() if cache is True else cache) if cache else None
        self._checkpoint = find_checkpoint(model, self.pretrained, activation, self._cache)
        self._identity = self._checkpoint.identity() if self._cache else {}

    def __repr__(self) -> str:
        return f"Encoder({self.model!r}, {self.pretrained!r}, precision={self.precision!r})"

    @property
    def dimension(self) -> int:
        return self._checkpoint.config["embed_dim"]

    def description(self) -> dict[str, Any]:
        """What made the vectors, as JSON values. `weights` is a fingerprint of their content."""
        names = {"model": self.model, "pretrained": self.pretrained, "precision": self.precision}
        return names | (self._identity or self._checkpoint.identity())

    def images(self, images: Images) -> np.ndarray:
        """Embed a folder (in the order of `list_images`), paths or PIL images.

        An unreadable file raises `BadImageError`; the images before it stay cached.
        """
        return self._embed(_pictures(images), skip_bad=False).embeddings

    def try_images(self, images: Images) -> PartialEmbeddings:
        """Like `images`, but go on past unreadable files and report them."""
        return self._embed(_pictures(images), skip_bad=True)

    def foregrounds(
        self, images: Images, *, masks: Iterable[Mask] | None = None, boxes: ArrayLike | None = None
    ) -> np.ndarray:
        """Embed each image's subject alone, with the rest painted grey.

        Give a mask for each image (a file, PIL image or array of its size, bright on the
        subject) or a box (left, top, right, bottom, in pixels of the upright image).
        """
        return self._embed_part("foreground", images, masks, boxes)

    def backgrounds(
        self, images: Images, *, masks: Iterable[Mask] | None = None, boxes: ArrayLike | None = None
    ) -> np.ndarray:
        """Embed each image with its subject painted grey. The arguments are `foregrounds`'s."""
        return self._embed_part("background", images, masks, boxes)

    def texts(self, prompts: str | Iterable[str]) -> np.ndarray:
        """Embed prompts. One that is longer than the model's context is cut, with a warning."""
        prompts = [prompts] if isinstance(prompts, str) else list(prompts)
        for row, prompt in enumerate(prompts):
            if not isinstance(prompt, str):
                raise TypeError(f"prompts[{row}] is a {type(prompt).__name__}, not a string")
        vectors = np.empty((len(prompts), self.dimension), np.float32)
        keys = (digest(prompt.encode(errors="surrogatepass")) for prompt in prompts)
        wanted = self._fill_from_cache("text", enumerate(keys), vectors)

        cut: list[int] = []
        with self._bar(len(wanted), "Encoding", "prompt") as bar:
            for step in chunks(list(wanted.items()), _PROMPTS_PER_STEP):
                encoded = self._text_runner.run([prompts[rows[0]] for _, rows in step])
                whole = []
                for (key, rows), vector in zip(step, encoded, strict=True):
                    vectors[rows] = vector
                    if self._text_runner.cuts(prompts[rows[0]]):
                        cut += rows  # and left out of the cache, so that every run warns
                    else:
                        whole.append((key, vector))
                self._save("text", whole)
                bar.update(len(step))
        if cut:
            warnings.warn(
                f"{len(cut)} prompt(s) were cut at the model's limit of "
                f"{self._text_runner.context_length} tokens; the first is row {cut[0]}: "
                f"{prompts[cut[0]][:60]!r}...",
                stacklevel=2,
            )
        return vectors

    def _embed_part(
        self, part: Part, images: Images, masks: Iterable[Mask] | None, boxes: ArrayLike | None
    ) -> np.ndarray:
        pictures = _pictures(images)
        regions = regions_from(part, masks, boxes, len(pictures))
        for picture, region in zip(pictures, regions, strict=True):
            picture.region = region
        return self._embed(pictures, skip_bad=False).embeddings

    def _embed(self, pictures: list[Picture], skip_bad: bool) -> PartialEmbeddings:
        vectors = np.full((len(pictures), self.dimension), np.nan, np.float32)
        wanted = self._fill_from_cache("image", self._keys(pictures), vectors)
        missing: dict[int, str] = {}
        firsts = [pictures[rows[0]] for rows in wanted.values()]
        with closing(self._encode(firsts)) as outcomes:
            for rows, outcome in zip(wanted.values(), outcomes, strict=True):
                if not isinstance(outcome, BadImageError):
                    vectors[rows] = outcome
                elif skip_bad:
                    missing |= {row: str(pictures[row].error(outcome.reason)) for row in rows}
                else:
                    raise outcome
        return PartialEmbeddings(vectors, dict(sorted(missing.items())))

    def _keys(self, pictures: list[Picture]) -> Iterator[tuple[int, bytes]]:
        """Each row's fingerprint, or a stand-in where there is no cache or no file to read."""
        if self._cache:
            with thread_pool() as pool, self._bar(len(pictures), "Reading", "image") as bar:
                jobs = (pool.submit(_fingerprint, some) for some in chunks(pictures, 64))
                for job in ahead(jobs, thread_count()):
                    bar.update(job.result())
        return ((picture.row, picture.key or b"row %d" % picture.row) for picture in pictures)

    def _encode(self, pictures: list[Picture]) -> Generator[np.ndarray | BadImageError]:
        """Run the model, saving as it goes and when it is stopped for any reason."""
        if not pictures:
            return
        unsaved: list[tuple[bytes, np.ndarray]] = []
        saved_at = time.monotonic()
        running = self._image_runner.run(pictures)
        try:
            with self._bar(len(pictures), "Encoding", "image") as bar:
                for picture, outcome in running:
                    if picture.key and not isinstance(outcome, BadImageError):
                        unsaved.append((picture.key, outcome))
                    if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                        self._save("image", unsaved)
                        unsaved, saved_at = [], time.monotonic()
                    bar.update()
                    yield outcome
        finally:
            self._save("image", unsaved)
            running.close()

    def _fill_from_cache(
        self, kind: str, keys: Iterable[tuple[int, bytes]], vectors: np.ndarray
    ) -> dict[bytes, list[int]]:
        """Fill in the rows that are cached; return the others, grouped by key."""
        wanted = defaultdict(list)
        for row, key in keys:
            wanted[key].append(row)
        if self._cache:
            for key, vector in self._cache.get(self._space(kind), list(wanted)):
                vectors[wanted.pop(key)] = vector
        return wanted

    def _save(self, kind: str, entries: list[tuple[bytes, np.ndarray]]) -> None:
        if self._cache and entries:
            self._cache.put(self._space(kind), entries)

    def _memo(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if self._cache:
            for _, vector in self._cache.get(self._space(name), [b""]):
                return vector
        vector = compute()
        self._save(name, [(b"", vector)])
        return vector

    def _space(self, kind: str) -> bytes:
        settings = [_PIPELINE_VERSION, kind, self.precision, self._identity]
        return digest(json.dumps(settings, sort_keys=True).encode())

    def _bar(self, total: int, doing: str, unit: str) -> tqdm:
        return tqdm(total=total, desc=doing, unit=unit, delay=2, disable=not self.progress)

    # torch takes seconds to import, so it waits until the cache has missed.

    @cached_property
    def _models(self) -> "list[Model]":
        from clipdebias.encoding.hardware import choose_devices
        from clipdebias.encoding.towers.loading import Model

        return [Model(self._checkpoint, device) for device in choose_devices(self.device)]

    @cached_property
    def _image_runner(self) -> "ImageRunner":
        from clipdebias.encoding.image_runner import ImageRunner

        return ImageRunner(self._models, self.precision, self.batch_size, self._memo)

    @cached_property
    def _text_runner(self) -> "TextRunner":
        from clipdebias.encoding.text_runner import TextRunner

        return TextRunner(self._models[0])


def _pictures(images: Images) -> list[Picture]:
    return [Picture(row, source) for row, source in enumerate(list_sources(images))]


def _fingerprint(pictures: Sequence[Picture]) -> int:
    for picture in pictures:
        with suppress(BadImageError):  # raised again, in its turn, when the picture is decoded
            picture.key = picture.fingerprint()
    return len(pictures)


def _checked_device(device: str | Sequence[str]) -> str | list[str]:
    if device in ("auto", "all"):
        return str(device)
    names = [str(name) for name in device] if isinstance(device, list | tuple) else [str(device)]
    if not names or not all(re.fullmatch(r"(cpu|cuda|mps)(:\d+)?", name) for name in names):
        raise ValueError(
            f"device must be 'auto', 'all', 'cpu', 'mps', 'cuda' or 'cuda:N', not {device!r}"
        )
    return names
