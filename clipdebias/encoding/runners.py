"""An encoder's model, loaded when it is first needed, and once for all threads."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from clipdebias.encoding.cache import Shelf
from clipdebias.encoding.checkpoint import Checkpoint

if TYPE_CHECKING:
    from clipdebias.encoding.image_runner import ImageRunner
    from clipdebias.encoding.text_runner import TextRunner
    from clipdebias.encoding.towers.loading import Model


class Runners:
    """torch takes seconds to import, so it waits until the cache has missed."""

    def __init__(self, checkpoint: Checkpoint, device: str | Sequence[str], precision: str) -> None:
        self.checkpoint, self.device, self.precision = checkpoint, device, precision
        self._image: ImageRunner | None = None
        self._text: TextRunner | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[type["Runners"], tuple[object, ...]]:
        """Another process loads the model for itself."""
        return Runners, (self.checkpoint, self.device, self.precision)

    def image(self, calibration: Shelf) -> "ImageRunner":
        from clipdebias.encoding.image_runner import ImageRunner

        with self._loading:
            self._image = self._image or ImageRunner(self._models, self.precision, calibration)
            return self._image

    def text(self) -> "TextRunner":
        from clipdebias.encoding.text_runner import TextRunner

        with self._loading:
            self._text = self._text or TextRunner(self._models[0])
            return self._text

    @cached_property
    def _models(self) -> "list[Model]":
        from clipdebias.encoding.hardware import choose_devices
        from clipdebias.encoding.towers.loading import Model

        return [Model(self.checkpoint, device) for device in choose_devices(self.device)]
