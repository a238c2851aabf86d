"""Everything that is known about each row, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from clipdebias._utils.arrays import unit
from clipdebias.discovery.vocabulary import PROMPTS, class_prompts
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.results import Parts

MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Clues:
    """What cannot be had, for want of images or of a model, is None or empty."""

    whole: np.ndarray
    classes: np.ndarray  # codes
    names: np.ndarray  # of the classes
    parts: Parts | None = None
    statistics: np.ndarray | None = None
    facts: Mapping[str, np.ndarray] = field(default_factory=dict)  # of the files
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # text, with "" for unknown
    named: Sequence[str] = ()  # the columns that the user suspects
    prompts: Mapping[str, np.ndarray] = field(default_factory=dict)  # the user's
    words: np.ndarray | None = None  # a vector for each word of the vocabulary
    class_words: np.ndarray | None = None  # and for each class, if the labels are words
    answers: np.ndarray | None = None  # the probabilities of the user's model, if that is audited
    reference: np.ndarray | None = None  # and then a plain classifier's, out of fold

    def with_words(self, encoder: Encoder | None, prompts: Sequence[str]) -> "Clues":
        if encoder is None and prompts:
            raise ValueError("prompts need the model that made these embeddings; name it")
        if encoder is None:
            return self
        class_words = None
        if texts := class_prompts(self.names):
            vectors = encoder.texts(texts).reshape(len(self.names), -1, encoder.dimension)
            class_words = unit(vectors.mean(axis=1))
        own = encoder.named_texts(prompts)
        return replace(self, prompts=own, words=encoder.texts(PROMPTS), class_words=class_words)


def require_class_count(names: Sequence[object]) -> None:
    if not 2 <= len(names) <= MOST_CLASSES:
        raise ValueError(
            f"this needs from 2 to {MOST_CLASSES:,} classes, but the labels have {len(names):,}, "
            f"such as {list(names[:3])}"
        )
