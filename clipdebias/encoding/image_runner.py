"""Pictures to vectors: decoding on threads while one or more devices run the tower."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from clipdebias._utils.threads import ahead, chunks, thread_count, thread_pool
from clipdebias.encoding import hardware
from clipdebias.encoding.cache import Shelf
from clipdebias.encoding.decoding import Viewer
from clipdebias.encoding.device_tower import DeviceTower
from clipdebias.encoding.geometry import Preprocessing
from clipdebias.encoding.image_job import Outcomes
from clipdebias.encoding.lanes import lane_count, lanes
from clipdebias.encoding.sources import BadImageError, Picture
from clipdebias.encoding.towers.loading import Model

Faults = list[BadImageError | None]  # one for each picture
Batches = Generator[tuple[Faults, np.ndarray]]


class ImageRunner:
    def __init__(self, models: Sequence[Model], precision: str, calibration: Shelf) -> None:
        with hardware.inference(models[0].device):
            self.towers = [DeviceTower(model, precision, calibration) for model in models]
        self.family, self.precision = models[0].checkpoint.family, precision
        self.gpus = sum(tower.device.type == "cuda" for tower in self.towers)
        self.has_lanes = bool(self.family) and [m.device.type for m in models] == ["cpu"]

    def run(
        self,
        pictures: Sequence[Picture],
        preprocessing: Preprocessing,
        batch_size: int | None,
        prompts: np.ndarray | None,
    ) -> Outcomes:
        viewer, batch_size = self._viewer(preprocessing), batch_size or self.towers[0].batch_size
        count = lane_count() if self.has_lanes else 1
        fills_lanes = count > 1 and 2 * len(pictures) >= count * batch_size
        run = partial(self._in_lanes, count) if fills_lanes else self._in_turn
        with closing(run(pictures, viewer, batch_size, prompts)) as batches:
            for faults, vectors in batches:
                if not np.isfinite(vectors).all():
                    raise ValueError("the model overflowed; try precision='exact'")
                yield from (fault or vector for fault, vector in zip(faults, vectors, strict=True))

    def _in_turn(
        self, pictures: Sequence[Picture], viewer: Viewer, size: int, prompts: np.ndarray | None
    ) -> Batches:
        with thread_pool() as pool:
            decoding = (self._decode(batch, viewer, pool) for batch in chunks(pictures, size))
            decoded = ahead(decoding, 1 + self.gpus + thread_count() // size)
            # Each GPU has a batch queued while the oldest is awaited.
            for faults, wait in ahead(self._dispatch(decoded, prompts), self.gpus):
                yield faults, wait()

    def _in_lanes(
        self,
        count: int,
        pictures: Sequence[Picture],
        viewer: Viewer,
        size: int,
        prompts: np.ndarray | None,
    ) -> Batches:
        its_prompts = None if prompts is None else torch.tensor(prompts)

        def run(batch: Sequence[Picture]) -> tuple[Faults, np.ndarray]:
            pixels = self._room_for(batch, viewer)
            faults = _fill(pixels.numpy(), batch, viewer)
            return faults, self.towers[0].start(pixels, its_prompts)()

        batch_count = count * math.ceil(len(pictures) / (count * size))  # so that all end together
        batches = chunks(pictures, math.ceil(len(pictures) / batch_count))
        with lanes(count) as pool:
            for job in ahead((pool.submit(run, batch) for batch in batches), 2 * count):
                yield job.result()

    def _viewer(self, preprocessing: Preprocessing) -> Viewer:
        """The fastest reading of pictures that holds the precision level.

        CLIP, and above all its ResNet, notices pixels that are a single level off.
        """
        if self.precision == "exact":
            return Viewer(preprocessing)
        if self.precision == "fast":
            oversampling = 2 if self.family == "vit" else 4
            return Viewer(preprocessing, oversampling, simd_above=0, skips_pillow=True)
        if self.towers[0].device.type == "cpu":  # a small picture is too quick to approximate
            return Viewer(preprocessing, simd_above=1e6)
        return Viewer(preprocessing, simd_above=0, skips_pillow=True)

    def _decode(
        self, batch: Sequence[Picture], viewer: Viewer, pool: ThreadPoolExecutor
    ) -> tuple[Tensor, list[Future[Faults]]]:
        pixels, step = self._room_for(batch, viewer), max(1, len(batch) // thread_count())
        slots, shares = pixels.numpy(), (slice(n, n + step) for n in range(0, len(batch), step))
        return pixels, [pool.submit(_fill, slots[some], batch[some], viewer) for some in shares]

    def _room_for(self, batch: Sequence[Picture], viewer: Viewer) -> Tensor:
        shape = len(batch), viewer.preprocessing.height, viewer.preprocessing.width, 3
        return torch.empty(shape, dtype=torch.uint8, pin_memory=self.gpus > 0)

    def _dispatch(
        self, decoded: Iterator[tuple[Tensor, list[Future[Faults]]]], prompts: np.ndarray | None
    ) -> Iterator[tuple[Faults, Callable[[], np.ndarray]]]:
        turns = [
            (tower, None if prompts is None else torch.tensor(prompts, device=tower.device))
            for tower in self.towers
        ]
        for (tower, its_prompts), (pixels, jobs) in zip(cycle(turns), decoded):
            faults = [fault for job in jobs for fault in job.result()]
            yield faults, tower.start(pixels, its_prompts)


def _fill(slots: np.ndarray, pictures: Sequence[Picture], viewer: Viewer) -> Faults:
    faults: Faults = [None] * len(pictures)
    for row, picture in enumerate(pictures):
        try:
            slots[row] = picture.pixels(viewer)
        except BadImageError as fault:
            slots[row], faults[row] = 0, fault
    return faults
