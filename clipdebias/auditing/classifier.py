"""A classifier that can be saved, and applied to new images. docs/formats.md has the format."""

import json
import os
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.blocks import map_blocks, widened
from clipdebias._utils.outputs import read_arrays, replacing
from clipdebias.encoding.encoder import Encoder, Settings
from clipdebias.encoding.provenance import Description, require_same_encoder
from clipdebias.encoding.results import Parts
from clipdebias.encoding.sources import Images

FORMAT_VERSION = 2
FILE_NAME = "classifier.npz"
BOTH = "whole+foreground"
_FEATURES = ("whole", "foreground", "debiased", BOTH)
_ARRAYS, _OPTIONAL = ("classes", "weights", "intercepts"), ("whole_only",)
_SETTINGS = ("encoder", "features", "subject", "normalize", "method")


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A Mahalanobis distance to the nearest class, in which the usual variation counts little."""

    centres: np.ndarray  # (classes, d)
    axes: np.ndarray  # (d, r); the squared distance is |v|² - |v @ axes|²
    limit: np.ndarray  # () the squared distance past which an image is unfamiliar

    def distances(self, X: np.ndarray) -> np.ndarray:
        origin = self.centres.mean(axis=0)
        centres = self.centres - origin
        weights = centres - centres @ self.axes @ self.axes.T
        offsets = np.einsum("kd,kd->k", centres, weights)

        def measure(block: slice) -> np.ndarray:
            rows = widened(X[block]) - origin
            own = (rows**2).sum(axis=1) - ((rows @ self.axes) ** 2).sum(axis=1)
            return own + (offsets - 2 * rows @ weights.T).min(axis=1)

        return np.concatenate([np.empty(0), *map_blocks(measure, len(X), X.shape[1])])


_FAMILIAR = {field.name: f"familiar_{field.name}" for field in fields(Familiarity)}


@dataclass(frozen=True, eq=False)
class Classifier:
    """A linear head, with the encoder and the kind of embedding that it reads.

    An audit makes one, and `load_classifier` opens it again.

    Attributes
    ----------
    classes : (k,) ndarray of str
    weights : (k, d) ndarray
        Twice as wide if it reads two embeddings of each image.
    intercepts : (k,) ndarray
    encoder : dict or None
        The encoder's description; None if it was fitted on embeddings of unknown origin.
    features : str
        The members of `Parts` that it reads, joined by "+".
    subject : str or None
        The noun for `Encoder.separate`, if it reads more than the whole image.
    normalize : bool
        Whether each embedding is first scaled to length 1.
    method : str
        The name of the audit's head.
    whole_only : (k, d + 1) ndarray or None
        A second head, intercepts last, for when only whole images' embeddings are at hand.
    familiarity : Familiarity or None
        What the training images were like. A classifier in format 1 has none.

    Examples
    --------
    >>> from clipdebias import audit
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> X, y, place = shortcut_rows(400, 0.9)
    >>> classifier = audit(X, label=y).classifier
    >>> classifier.proba_from_embeddings(X[:3], encoder=None).shape
    (3, 2)
    """

    classes: np.ndarray
    weights: np.ndarray
    intercepts: np.ndarray
    encoder: Description | None
    features: str = "whole"
    subject: str | None = None
    normalize: bool = False
    method: str = ""
    whole_only: np.ndarray | None = None
    familiarity: Familiarity | None = None

    @property
    def reads_whole_images(self) -> bool:
        """Whether it can answer from what `Encoder.images` gives."""
        return self.features == "whole" or self.whole_only is not None

    def predict(self, images: Images, *, encoder: Encoder | None = None) -> np.ndarray:
        """Labels for a folder, paths or PIL images. By default, the recorded encoder is loaded."""
        return self.classes[self.predict_proba(images, encoder=encoder).argmax(axis=1)]

    def predict_proba(self, images: Images, *, encoder: Encoder | None = None) -> np.ndarray:
        """A column for each of `classes`."""
        return self._probabilities(self.embed(images, encoder=encoder))

    def unfamiliar(self, images: Images, *, encoder: Encoder | None = None) -> np.ndarray | None:
        """True for each image unlike its training images. Format 1 cannot say, and gives None."""
        return self.unfamiliar_from_embeddings(self.embed(images, encoder=encoder))

    def embed(self, images: Images, *, encoder: Encoder | None = None) -> np.ndarray:
        """The embeddings that it reads, for the two methods that take them."""
        if isinstance(images, np.ndarray) and images.dtype.kind == "f":
            raise TypeError("this takes images; for embeddings, use proba_from_embeddings")
        encoder = self._checked(encoder)
        if self.features == "whole":
            return encoder.images(images)
        return self.features_of(encoder.separate(images, subject=self.subject or ""))

    def proba_from_embeddings(
        self, X: ArrayLike, *, encoder: Encoder | Description | None
    ) -> np.ndarray:
        """`predict_proba` for rows that `encoder` made: whole images', or from `features_of`."""
        self._require(encoder.description() if isinstance(encoder, Encoder) else encoder)
        return self._probabilities(as_matrix(X, "X"))

    def unfamiliar_from_embeddings(self, X: ArrayLike) -> np.ndarray | None:
        """`unfamiliar` for rows that `proba_from_embeddings` accepts."""
        if (usual := self.familiarity) is None:
            return None
        rows, width = as_matrix(X, "X"), usual.centres.shape[1]
        if rows.shape[1] != self.weights.shape[1]:
            require_same_width(X=rows.shape, classifier=usual.centres.shape)
        require_finite(rows, "X")
        whole = rows[:, :width]
        return usual.distances(unit(whole) if self.normalize else whole) > usual.limit

    def features_of(self, parts: Parts) -> np.ndarray:
        """The embeddings that it reads, side by side."""
        return np.hstack([getattr(parts, name) for name in self.features.split("+")])

    def load_encoder(self, **options: Unpack[Settings]) -> Encoder:
        """The recorded encoder. Options, such as `device`, are `Encoder`'s."""
        if self.encoder is not None:
            return Encoder.from_description(self.encoder, **options)
        if "model" not in options:
            raise ValueError(
                "this classifier was fitted on embeddings of unknown origin; name the model"
            )
        return Encoder(**options)

    def export(self, file: str | os.PathLike[str], *, encoder: Encoder | None = None) -> str:
        """Write an .onnx or .pt2 file that runs without this package, and say how to feed it."""
        from clipdebias.auditing.export import export

        return export(self, self._checked(encoder), Path(file))

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write it as an .npz file."""
        with replacing(Path(file)) as stream:
            self.write(stream)

    def write(self, stream: BinaryIO) -> None:
        """`save`, to an open file."""
        arrays = {n: getattr(self, n) for n in _ARRAYS + _OPTIONAL if getattr(self, n) is not None}
        if self.familiarity:
            arrays |= {stored: getattr(self.familiarity, n) for n, stored in _FAMILIAR.items()}
        settings = json.dumps({name: getattr(self, name) for name in _SETTINGS})
        np.savez(stream, format_version=FORMAT_VERSION, settings=settings, **arrays)

    @cached_property
    def _own_encoder(self) -> Encoder:
        return self.load_encoder()

    def _checked(self, encoder: Encoder | None) -> Encoder:
        encoder = encoder or self._own_encoder
        if self.encoder is not None:
            encoder = encoder.with_framing(self.encoder.get("framing", "crop"))
        self._require(encoder.description())
        return encoder

    def _require(self, given: Description | None) -> None:
        if self.encoder is not None and given is None:
            raise ValueError("these embeddings do not record their encoder, so they may not fit")
        if self.encoder is not None and given is not None:
            require_same_encoder(self.encoder, given, "this classifier")

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        weights, intercepts, count = self.weights, self.intercepts, len(self.features.split("+"))
        if self.whole_only is not None and X.shape[1] != weights.shape[1]:
            weights, intercepts, count = self.whole_only[:, :-1], self.whole_only[:, -1], 1
        require_same_width(X=X.shape, classifier=weights.shape)
        require_finite(X, "X")
        probabilities = np.empty((len(X), len(self.classes)))

        def score(block: slice) -> None:
            rows = widened(X[block])
            if self.normalize:
                rows = unit(rows.reshape(len(rows), count, -1)).reshape(rows.shape)
            probabilities[block] = softmax(rows.astype(float) @ weights.T + intercepts, axis=1)

        list(map_blocks(score, len(X), X.shape[1]))
        return probabilities


def load_classifier(source: str | os.PathLike[str]) -> Classifier:
    """Open the classifier that an audit saved.

    Parameters
    ----------
    source : path
        The audit's folder, or the classifier's own file.

    Returns
    -------
    Classifier

    Examples
    --------
    >>> from clipdebias import audit, load_classifier
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> X, y, place = shortcut_rows(400, 0.9)
    >>> _ = audit(X, "report", label=y)
    >>> load_classifier("report").method
    'blend'
    """
    file = Path(source, FILE_NAME) if os.path.isdir(source) else Path(source)
    if not file.is_file():
        raise FileNotFoundError(f"{source} is not an audit's folder, as it has no {FILE_NAME}")
    arrays = read_arrays(file, FORMAT_VERSION, ["format_version", "settings", *_ARRAYS])
    try:
        settings = json.loads(arrays["settings"].item())
        given = {name: settings[name] for name in _SETTINGS}
        given.update((name, arrays[name]) for name in _ARRAYS + _OPTIONAL if name in arrays)
        if arrays.keys() & _FAMILIAR.values():
            given["familiarity"] = Familiarity(*(arrays[name] for name in _FAMILIAR.values()))
        classifier = Classifier(**given)
        _check(classifier)
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{file} is damaged: {error}") from error
    return classifier


def _check(classifier: Classifier) -> None:
    if classifier.features not in _FEATURES:
        raise ValueError(f"it asks for unknown features, {classifier.features!r}")
    for name, axes in ("weights", 2), ("intercepts", 1), ("whole_only", 2):
        if (array := getattr(classifier, name)) is None:
            continue
        if array.ndim != axes or len(array) != len(classifier.classes):
            raise ValueError(f"its {name} do not fit its {len(classifier.classes)} classes")
        if not np.isfinite(array).all():
            raise ValueError(f"its {name} hold NaN or infinite values")
    usual, width = classifier.familiarity, classifier.weights.shape[1]
    if usual and not np.isfinite(
        usual.distances(np.zeros((1, width // len(classifier.features.split("+"))))) + usual.limit
    ):
        raise ValueError("its record of the training images holds NaN or infinite values")
