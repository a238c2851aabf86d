"""`find_shortcuts`: discovery for arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.labels import encode_labels
from clipdebias.discovery.clues import Clues, require_class_count
from clipdebias.discovery.folds import Logistic, draw_folds
from clipdebias.discovery.search import discover
from clipdebias.discovery.shortcut import Shortcut
from clipdebias.encoding.encoder import Encoder
from clipdebias.encoding.measuring import file_facts, pixel_statistics
from clipdebias.encoding.results import Parts
from clipdebias.encoding.sources import BadImageError, Images, list_sources
from clipdebias.io.cells import given_cells, one_spelling


def find_shortcuts(
    X: ArrayLike,
    y: ArrayLike,
    *,
    encoder: Encoder | None = None,
    parts: Parts | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    images: Images | None = None,
    prompts: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    harmless: bool = False,
    random_state: int = 0,
) -> list[Shortcut]:
    """Find what goes with the label, and is leant on by a plain classifier, without being it.

    Embeddings and labels are enough. Each option adds suspects, or names for them.

    Parameters
    ----------
    X : (n, d) array_like
        Image embeddings.
    y : (n,) array_like
        Class labels. Those that are words help to tell a concept from the class itself.
    encoder : Encoder, optional
        The model that made X. Hidden concepts then get words, and more of them are found.
    parts : Parts, optional
        From `Encoder.separate`, to suspect the background.
    columns : mapping or DataFrame, optional
        Anything else that is known of each row, with None or NaN where it is not.
    images : folder, paths or PIL images, optional
        The images behind X, to suspect their pixel statistics, size, format and camera.
    prompts : str or sequence of str
        A prompt for each value of one more suspect. They need `encoder`.
    ignore : str or sequence of str
        Names of suspects to drop.
    harmless : bool, default False
        Whether to add the correlations that are real but not shown to mislead.
    random_state : int, default 0
        Seeds the folds, and the sample of a large input.

    Returns
    -------
    list of Shortcut
        Strongest first. It is empty if nothing is found.

    Examples
    --------
    >>> from clipdebias import find_shortcuts
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> X, y, place = shortcut_rows(1000, 0.9)
    >>> [found.source for found in find_shortcuts(X, y)]
    ['concept']
    >>> X, y, place = shortcut_rows(1000, 0.5)
    >>> find_shortcuts(X, y)
    []
    """
    rows = as_matrix(X, "X").astype(np.float32, copy=False)
    require_finite(rows, "X")
    labels, classes = encode_labels(y, "y", len(rows))
    require_class_count(labels)
    if encoder is not None:
        require_same_width(X=rows.shape, encoder=(encoder.dimension,))
        rows = unit(rows)
    if parts is not None and parts.background.shape != rows.shape:
        raise ValueError(f"parts has shape {parts.background.shape}, but X has {rows.shape}")
    statistics, facts = (None, {}) if images is None else _measured(images, len(rows), encoder)
    cells = {
        str(name): one_spelling(given_cells(values, f"the column {name!r}", len(rows)))
        for name, values in ({} if columns is None else columns).items()
    }
    clues = Clues(rows, classes, np.array(labels), parts, statistics, facts, cells)
    clues = clues.with_words(encoder, as_names(prompts))

    folds = draw_folds(classes, np.arange(len(rows)), np.ones(len(rows), bool), random_state)
    plain = Logistic(rows, classes, folds, random_state).plain()
    found = discover(clues, plain.scores, folds, as_names(ignore), random_state)
    return found.findings if harmless else found.having("confounded", "shortcut")


def as_names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _measured(
    images: Images, count: int, encoder: Encoder | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    if len(sources := list_sources(images)) != count:
        raise ValueError(f"there are {len(sources)} images for {count} rows of X")
    measured = encoder.pixel_statistics(sources) if encoder else pixel_statistics(sources)
    for reason in measured.missing.values():
        raise BadImageError(reason)
    return measured.statistics, file_facts(sources)
