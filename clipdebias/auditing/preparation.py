"""From a user's labelled images to embeddings, a split and a suspected shortcut."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias._utils.labels import group_codes
from clipdebias.auditing import shortcut as suspects
from clipdebias.auditing.copies import duplicate_clusters
from clipdebias.auditing.words import guess_subject
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.provenance import require_same_encoder
from clipdebias.io.rows import Rows
from clipdebias.io.splits import SPLITS, complete_split

Options = Mapping[str, Any]  # of `Encoder`
MOST_CLASSES, MOST_VALUES, MOST_GROUPS = 1000, 100, 20_000


@dataclass(frozen=True, eq=False)
class Prepared:
    """An entry for each image."""

    paths: list[str]
    names: np.ndarray  # of the classes
    classes: np.ndarray  # codes
    features: dict[str, np.ndarray]  # "whole", and with a subject the other members of `Parts`
    split: np.ndarray
    clusters: np.ndarray  # of near-copies
    shortcut: suspects.Shortcut
    encoder: Encoder | None
    subject: str | None


def prepare(
    data: Rows, given: Encoder | Options, subject: str | None, prompts: Sequence[str], seed: int
) -> Prepared:
    assert data.label is not None
    names, classes = np.unique(data.label, return_inverse=True)
    _check_labels(data, names)
    encoder = _encoder_for(data, given, bool(prompts))
    if data.embeddings is not None:
        if subject or (data.attribute is None and not prompts):
            raise ValueError(
                "ready embeddings do not show the background; give the images themselves, "
                "or name the shortcut by an attribute or by prompts"
            )
        # With an encoder, the classifier will meet its unit rows.
        features = {"whole": data.embeddings if encoder is None else unit(data.embeddings)}
    else:
        assert encoder is not None
        if subject is None and data.attribute is None and not prompts:
            subject = guess_subject(encoder, data.paths)
        features = _embed(encoder, data.paths, subject)

    X = features["whole"]
    clusters = duplicate_clusters(X, data.paths if data.embeddings is None else None)
    strata = classes if data.attribute is None else group_codes(classes, data.attribute)
    split = complete_split(data.split, strata, clusters, seed)
    if empty := [name for name in SPLITS if name not in split]:
        raise ValueError(f"there are too few different images to tell: none is left for {empty[0]}")
    _require_training_rows(data, split)  # a copy with another label may have drawn one away

    train = split == "train"
    if data.attribute is not None:
        shortcut = suspects.from_labels(data.attribute, X, classes, train, seed)
    elif prompts and encoder is not None:
        shortcut = suspects.from_prompts(encoder.named_texts(prompts), X, classes, train, seed)
    else:
        shortcut = suspects.from_backgrounds(features["background"], names, classes, train, seed)
    return Prepared(
        data.paths, names, classes, features, split, clusters, shortcut, encoder, subject
    )


def _check_labels(data: Rows, names: np.ndarray) -> None:
    """Refuse, before any image is encoded, what could not be audited."""
    if not 2 <= len(names) <= MOST_CLASSES:
        raise ValueError(
            f"an audit needs from 2 to {MOST_CLASSES:,} classes, but the labels have "
            f"{len(names):,}, such as {names[:3].tolist()}"
        )
    values = len(names) if data.attribute is None else len(np.unique(data.attribute))
    if data.attribute is not None and (values > MOST_VALUES or values * len(names) > MOST_GROUPS):
        raise ValueError(
            f"the attribute has {values:,} values, but the limits are {MOST_VALUES} values and "
            f"{MOST_GROUPS:,} groups; put a continuous attribute into bins"
        )
    if data.split is not None:
        _require_training_rows(data, data.split)


def _require_training_rows(data: Rows, split: np.ndarray) -> None:
    assert data.label is not None
    if len(unseen := np.setdiff1d(data.label, data.label[split == "train"])):
        path = data.paths[np.argmax(data.label == unseen[0])]
        raise ValueError(f"no training image has the label {str(unseen[0])!r}, which {path} has")


def _encoder_for(data: Rows, given: Encoder | Options, has_prompts: bool) -> Encoder | None:
    """None only for embeddings of unknown origin, where no model is named."""
    if isinstance(given, Encoder):
        encoder = given
    elif data.encoder is not None:
        encoder = Encoder.from_description(data.encoder, **given)
    elif data.embeddings is None or given.keys() & {"model", "pretrained"}:
        encoder = Encoder(**given)
    elif has_prompts:
        raise ValueError("prompts need the model that made these embeddings; name it")
    else:
        return None
    if data.encoder is not None:
        require_same_encoder(encoder.description(), data.encoder, "the audit's model")
    if data.embeddings is not None and encoder.dimension != data.embeddings.shape[1]:
        raise ValueError(
            f"the embeddings have {data.embeddings.shape[1]} dimensions, "
            f"but {encoder.model} gives {encoder.dimension}"
        )
    return encoder


def _embed(encoder: Encoder, paths: list[str], subject: str | None) -> dict[str, np.ndarray]:
    if subject is None:
        return {"whole": encoder.images(paths)}
    parts = encoder.separate(paths, subject=subject)
    return vars(parts) | {"debiased": parts.debiased}
