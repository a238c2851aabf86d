"""A classifier that can be saved, and applied to new images. docs/formats.md has the format."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.blocks import map_blocks, widened
from clipdebias._utils.outputs import read_arrays, replacing
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.provenance import Description, require_same_encoder
from clipdebias.encoding.sources import Images

FORMAT_VERSION = 1
FILE_NAME = "classifier.npz"
_ARRAYS = ("classes", "weights", "intercepts")


@dataclass(frozen=True, eq=False)
class Classifier:
    """A linear head, with the encoder and the kind of embedding that it reads."""

    classes: np.ndarray
    weights: np.ndarray  # (classes, d)
    intercepts: np.ndarray
    encoder: Description | None  # None if it was fitted on embeddings of unknown origin
    features: str = "whole"  # or "foreground" or "debiased": which member of `Parts`
    subject: str | None = None  # for `Encoder.separate`
    normalize: bool = False  # whether rows are first scaled to length 1
    method: str = ""

    def predict(self, images: Images, *, encoder: Encoder | None = None) -> np.ndarray:
        """Labels for a folder, paths or PIL images. By default, the recorded encoder is loaded."""
        return self.classes[self.predict_proba(images, encoder=encoder).argmax(axis=1)]

    def predict_proba(self, images: Images, *, encoder: Encoder | None = None) -> np.ndarray:
        """A column for each of `classes`."""
        if isinstance(images, np.ndarray) and images.dtype.kind == "f":
            raise TypeError("this takes images; for embeddings, use proba_from_embeddings")
        encoder = encoder or self._own_encoder
        self._require(encoder.description())
        if self.features == "whole":
            return self._probabilities(encoder.images(images))
        parts = encoder.separate(images, subject=self.subject or "")
        return self._probabilities(getattr(parts, self.features))

    def proba_from_embeddings(self, X: Any, *, encoder: Encoder | Description | None) -> np.ndarray:
        """`predict_proba` for rows of the kind `features`, which `encoder` made."""
        self._require(encoder.description() if isinstance(encoder, Encoder) else encoder)
        return self._probabilities(as_matrix(X, "X"))

    def load_encoder(self, **options: Any) -> Encoder:
        """The recorded encoder. Options, such as `device`, are `Encoder`'s."""
        if self.encoder is not None:
            return Encoder.from_description(self.encoder, **options)
        if "model" not in options:
            raise ValueError(
                "this classifier was fitted on embeddings of unknown origin; name the model"
            )
        return Encoder(**options)

    def save(self, file: str | os.PathLike[str]) -> None:
        with replacing(Path(file)) as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        names = "encoder", "features", "subject", "normalize", "method"
        settings = json.dumps({name: getattr(self, name) for name in names})
        np.savez(stream, format_version=FORMAT_VERSION, settings=settings, **arrays)

    @cached_property
    def _own_encoder(self) -> Encoder:
        return self.load_encoder()

    def _require(self, given: Description | None) -> None:
        if self.encoder is not None and given is None:
            raise ValueError("these embeddings do not record their encoder, so they may not fit")
        if self.encoder is not None and given is not None:
            require_same_encoder(self.encoder, given, "this classifier")

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        require_same_width(X=X.shape, classifier=self.weights.shape)
        require_finite(X, "X")
        probabilities = np.empty((len(X), len(self.classes)))

        def score(block: slice) -> None:
            rows = unit(X[block]) if self.normalize else widened(X[block])
            logits = rows.astype(float) @ self.weights.T + self.intercepts
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            probabilities[block] = odds / odds.sum(axis=1, keepdims=True)

        list(map_blocks(score, len(X), X.shape[1]))
        return probabilities


def load_classifier(source: str | os.PathLike[str]) -> Classifier:
    """Open an audit's folder, or a classifier's file."""
    file = Path(source, FILE_NAME) if os.path.isdir(source) else Path(source)
    if not file.is_file():
        raise FileNotFoundError(f"{source} is not an audit's folder, as it has no {FILE_NAME}")
    arrays = read_arrays(file, FORMAT_VERSION, ["format_version", "settings", *_ARRAYS])
    settings = json.loads(arrays["settings"].item())
    if settings["features"] not in ("whole", "foreground", "debiased"):
        raise ValueError(f"{file} asks for unknown features, {settings['features']!r}")
    return Classifier(**settings | {name: arrays[name] for name in _ARRAYS})
