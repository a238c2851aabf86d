"""The audit's encoding step: from a table of rows to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias._utils.labels import capped_sample
from clipdebias.auditing.words import guess_subject
from clipdebias.discovery.clues import Clues, require_class_count
from clipdebias.discovery.folds import cross_fit, discriminant, draw_folds
from clipdebias.encoding.encoder import Encoder, Settings
from clipdebias.encoding.measuring import file_facts, pixel_statistics
from clipdebias.encoding.provenance import require_same_encoder
from clipdebias.encoding.results import Parts
from clipdebias.encoding.sources import Source
from clipdebias.io.bad_files import require_readable
from clipdebias.io.rows import Rows

# If this share of the pictures is at least this oblong, the crop may lose their subjects.
_OBLONG_SHARE, _OBLONG = 0.2, 1.7
_FRAMING_ROWS = 400


@dataclass(frozen=True, eq=False)
class Prepared:
    """`rows` are those that could be read, and `clues` are of those that have a label."""

    rows: Rows
    clues: Clues
    whole: np.ndarray
    parts: Parts | None
    encoder: Encoder | None
    subject: str | None
    images: Sequence[Source] | None  # if they are all at hand
    skipped: list[str]  # why each of the others could not be read
    notes: list[str]

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.rows.label != "")


def encode(
    rows: Rows,
    given: Encoder | Settings,
    subject: str | None,
    prompts: Sequence[str],
    skip_bad: bool,
) -> Prepared:
    _check_labels(rows)
    encoder, notes = _encoder_for(rows, given), list[str]()
    if rows.embeddings is not None and subject:
        raise ValueError("ready embeddings do not show the subject; give the images themselves")
    rows, statistics, skipped = _measured(rows, encoder, skip_bad)
    _check_labels(rows)
    images = rows.images if statistics is not None else None
    facts = file_facts(images) if images else {}

    parts = None
    if rows.embeddings is not None:
        # With an encoder, the classifier will meet its unit rows.
        whole = np.asarray(unit(rows.embeddings) if encoder else rows.embeddings, np.float32)
        lacking = "the background" if images else "the background, the pixels and the files"
        notes.append(f"With ready embeddings, {lacking} could not be examined separately.")
    else:
        assert encoder is not None and images is not None
        if _is_better_whole(rows, images, facts, encoder):
            encoder = encoder.with_framing("whole")
            notes.append("Many pictures are oblong, and score better when they are not cropped.")
        whole, parts, subject = _embedded(images, encoder, subject, notes)

    assert rows.label is not None
    its = slice(None) if (rows.label != "").all() else rows.label != ""
    names, classes = np.unique(rows.label[its].astype(str), return_inverse=True)
    clues = Clues(
        whole[its],
        classes,
        names,
        parts and Parts(*(part[its] for part in vars(parts).values())),
        None if statistics is None else statistics[its],
        {name: values[its] for name, values in facts.items()},
        {name: values[its] for name, values in rows.columns.items()},
        rows.named or [name for name in ["attribute"] if name in rows.columns],
    ).with_words(encoder, prompts)
    return Prepared(rows, clues, whole, parts, encoder, subject, images, skipped, notes)


def is_learnt(rows: Rows) -> np.ndarray:
    """The labelled rows outside the test split."""
    return (rows.label != "") & (
        np.full(len(rows), True) if rows.split is None else rows.split != "test"
    )


def _check_labels(rows: Rows) -> None:
    """Refuse, before any image is encoded, what could not be audited."""
    assert rows.label is not None
    names = np.unique(rows.label[rows.label != ""])
    require_class_count(names.tolist())
    if len(unseen := np.setdiff1d(names, rows.label[is_learnt(rows)])):
        path = rows.paths[np.argmax(rows.label == unseen[0])]
        raise ValueError(f"no training image has the label {str(unseen[0])!r}, which {path} has")


def _encoder_for(rows: Rows, given: Encoder | Settings) -> Encoder | None:
    """None only for embeddings of unknown origin, where no model is named."""
    if isinstance(given, Encoder):
        encoder = given
    elif rows.encoder is not None:
        encoder = Encoder.from_description(rows.encoder, **given)
    elif rows.embeddings is None or given.keys() & {"model", "pretrained"}:
        encoder = Encoder(**given)
    else:
        return None
    if rows.encoder is not None:
        require_same_encoder(encoder.description(), rows.encoder, "the audit's model")
    if rows.embeddings is not None and encoder.dimension != rows.embeddings.shape[1]:
        raise ValueError(
            f"the embeddings have {rows.embeddings.shape[1]} dimensions, "
            f"but {encoder.model} gives {encoder.dimension}"
        )
    return encoder


def _measured(
    rows: Rows, encoder: Encoder | None, skip_bad: bool
) -> tuple[Rows, np.ndarray | None, list[str]]:
    """The readable rows and their pixel statistics. This finds bad files before the long wait."""
    if rows.images is None:
        return rows, None, []
    measured = encoder.pixel_statistics(rows.images) if encoder else pixel_statistics(rows.images)
    if not measured.missing:
        return rows, measured.embeddings, []
    if rows.embeddings is not None:  # which may have outlived their files
        return rows, None, []
    require_readable(measured.missing.values(), skip_bad)
    found = measured.found
    return rows.take(found), measured.embeddings[found], list(measured.missing.values())


def _is_better_whole(
    rows: Rows, images: Sequence[Source], facts: dict[str, np.ndarray], encoder: Encoder
) -> bool:
    """Whether a sample of the oblong pictures is clearly better classified without the crop."""
    shape = facts["width"] / facts["height"]
    is_oblong = np.maximum(shape, 1 / shape) >= _OBLONG
    oblong = np.flatnonzero(is_oblong & is_learnt(rows))
    if encoder.framing == "whole" or is_oblong.mean() < _OBLONG_SHARE or not len(oblong):
        return False
    labels = np.unique(np.asarray(rows.label)[oblong], return_inverse=True)[1]
    some = capped_sample(labels, _FRAMING_ROWS, np.random.RandomState(0))
    sample, classes = [images[row] for row in oblong[some]], labels[some]
    folds = draw_folds(classes, some, np.full(len(some), True), 0)
    cropped, whole = (
        cross_fit(discriminant(X, classes), X, folds).scores.argmax(axis=1) == classes
        for X in (encoder.images(sample), encoder.with_framing("whole").images(sample))
    )
    won, lost = (whole & ~cropped).sum(), (cropped & ~whole).sum()
    return bool(won - lost > 1.65 * np.sqrt(won + lost))


def _embedded(
    images: Sequence[Source], encoder: Encoder, subject: str | None, notes: list[str]
) -> tuple[np.ndarray, Parts | None, str | None]:
    if not encoder.can_separate:
        notes.append(
            f"{encoder.model} cannot tell a subject from its background, so the background was "
            "suspected only as a hidden concept, and no head looks at the subject alone."
        )
        return encoder.images(images), None, None
    if subject is None:
        subject = guess_subject(encoder, images)
        notes.append(f"The subject was taken to be {subject!r}. If that is wrong, name it.")
    parts = encoder.separate(images, subject=subject)
    return parts.whole, parts, subject
