"""The audit's encoding step: from a table of rows to arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias._utils.labels import capped_sample
from clipdebias.auditing.looking import Seen, look, look_in_stages, pictures_of
from clipdebias.auditing.sampling import sampled, stratified_order
from clipdebias.auditing.words import guess_subject
from clipdebias.discovery.clues import Clues, require_class_count
from clipdebias.discovery.folds import cross_fit, discriminant, draw_folds
from clipdebias.encoding.encoder import Encoder, Settings
from clipdebias.encoding.measuring import Measurements, file_facts, pixel_statistics
from clipdebias.encoding.provenance import require_same_encoder
from clipdebias.encoding.results import Parts
from clipdebias.encoding.sources import BadImageError, Source
from clipdebias.io.bad_files import require_readable
from clipdebias.io.rows import Rows

# If this share of the pictures is at least this oblong, the crop may lose their subjects.
_OBLONG_SHARE, _OBLONG = 0.2, 1.7
_SHAPES_READ, _FRAMING_ROWS = 2000, 400


@dataclass(frozen=True, eq=False)
class Prepared:
    """`rows` are those that could be read, and `clues` are of those that have a label."""

    rows: Rows
    clues: Clues
    whole: np.ndarray
    parts: Parts | None
    encoder: Encoder | None
    subject: str | None
    thumbnails: np.ndarray | None  # if the files are all at hand
    sample: tuple[int, int] | None  # if `rows` are only a sample: how many, and of how many
    skipped: list[str]  # why each of the others could not be read
    notes: list[str]

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.rows.label != "")


OnSample = Callable[[Prepared], object]


@dataclass(frozen=True)
class Encoding:
    """How one input's rows become arrays. Sets of rows are given by their numbers in it."""

    rows: Rows
    encoder: Encoder | None
    subject: str | None
    prompts: Sequence[str]
    seed: int
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        rows: Rows,
        given: Encoder | Settings,
        subject: str | None,
        prompts: Sequence[str],
        seed: int,
    ) -> "Encoding":
        _check_labels(rows)
        if rows.embeddings is not None and subject:
            raise ValueError("ready embeddings do not show the subject; give the images themselves")
        return cls(rows, _encoder_for(rows, given), subject, prompts, seed)

    def run(self, sample: int | None, skip_bad: bool, on_sample: OnSample | None) -> Prepared:
        """`on_sample` first gets a part of the rows, if the whole will take long."""
        chosen = sampled(self.rows, sample, self.seed)
        if self.rows.embeddings is not None:
            return self._from_embeddings(chosen)
        try:
            return self._from_images(chosen, on_sample)
        except BadImageError:
            # Measuring meets every bad file, and far sooner than the model would.
            if not (measured := self._measured(chosen)).missing:
                raise
        require_readable(measured.missing.values(), skip_bad)
        chosen = np.delete(chosen, list(measured.missing))
        _check_labels(self.rows.take(chosen))
        without_bad = replace(self, skipped=tuple(measured.missing.values()))
        return without_bad._from_images(chosen, on_sample)

    @property
    def _images(self) -> Sequence[Source]:
        assert self.rows.images is not None
        return self.rows.images

    def _measured(self, chosen: np.ndarray) -> Measurements:
        measure = self.encoder.pixel_statistics if self.encoder else pixel_statistics
        return measure(pictures_of(self._images, chosen))

    def _noting(self, note: str) -> "Encoding":
        return replace(self, notes=(*self.notes, note))

    def _from_embeddings(self, chosen: np.ndarray) -> Prepared:
        X, pixels, facts = np.asarray(self.rows.embeddings), {}, {}
        X = X if len(chosen) == len(X) else X[chosen]
        # Embeddings may have outlived their files.
        if self.rows.images is not None and not (measured := self._measured(chosen)).missing:
            pixels, facts = measured.arrays(), file_facts(pictures_of(self._images, chosen))
        # With an encoder, the classifier will meet its unit rows.
        whole = np.asarray(unit(X) if self.encoder else X, np.float32)
        lacking = "the background" if pixels else "the background, the pixels and the files"
        note = f"With ready embeddings, {lacking} could not be examined separately."
        return self._noting(note)._prepared(Seen(chosen, {"whole": whole}, pixels, facts))

    def _from_images(self, chosen: np.ndarray, on_sample: OnSample | None) -> Prepared:
        order, fewest = stratified_order(self.rows.take(chosen), self.seed)
        order = chosen[order]
        settled = self._framed(np.sort(order[:_SHAPES_READ]))._with_subject(chosen)
        assert settled.encoder is not None
        look_at = partial(look, self._images, encoder=settled.encoder, subject=settled.subject)
        if on_sample is None:
            return settled._prepared(look_at(order))
        seen = look_in_stages(
            order, look_at, 2 * fewest, lambda some: on_sample(settled._prepared(some))
        )
        return settled._prepared(seen)

    def _framed(self, some: np.ndarray) -> "Encoding":
        assert self.encoder is not None
        if not _is_better_whole(self.rows.take(some), self.encoder):
            return self
        note = "Many pictures are oblong, and score better when they are not cropped."
        return replace(self._noting(note), encoder=self.encoder.with_framing("whole"))

    def _with_subject(self, chosen: np.ndarray) -> "Encoding":
        assert self.encoder is not None
        if not self.encoder.can_separate:
            return replace(self, subject=None)._noting(
                f"{self.encoder.model} cannot tell a subject from its background, so the "
                "background was suspected only as a hidden concept, and no head looks at the "
                "subject alone."
            )
        if self.subject is not None:
            return self
        subject = guess_subject(self.encoder, [self._images[row] for row in chosen])
        note = f"The subject was taken to be {subject!r}. If that is wrong, name it."
        return replace(self._noting(note), subject=subject)

    def _prepared(self, seen: Seen) -> Prepared:
        rows = self.rows if len(seen.rows) == len(self.rows) else self.rows.take(seen.rows)
        assert rows.label is not None
        its = slice(None) if (rows.label != "").all() else rows.label != ""
        names, classes = np.unique(rows.label[its].astype(str), return_inverse=True)
        whole, parts = seen.vectors["whole"], seen.parts
        clues = Clues(
            whole[its],
            classes,
            names,
            parts and Parts(*(part[its] for part in vars(parts).values())),
            seen.pixels["statistics"][its] if seen.pixels else None,
            {name: values[its] for name, values in seen.facts.items()},
            {name: values[its] for name, values in rows.columns.items()},
            rows.named or [name for name in ["attribute"] if name in rows.columns],
        ).with_words(self.encoder, self.prompts)
        is_sample = len(rows) + len(self.skipped) < len(self.rows)
        return Prepared(
            rows,
            clues,
            whole,
            parts,
            self.encoder,
            self.subject,
            seen.pixels.get("thumbnails"),
            (len(rows), len(self.rows)) if is_sample else None,
            list(self.skipped),
            list(self.notes),
        )


def audit_encoder(options: Settings) -> Encoder:
    """At "fast" unless told otherwise, which on the exam changes no verdict."""
    return Encoder(**Settings(precision="fast") | options)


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
        encoder = audit_encoder(given)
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


def _is_better_whole(rows: Rows, encoder: Encoder) -> bool:
    """Whether a sample of the oblong pictures is clearly better classified without the crop."""
    images = rows.images or []
    facts = file_facts(images)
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
