"""Each row's shortcut: given, completed, or inferred from prompts or from its background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, total_variance
from clipdebias._utils.labels import capped_sample, encode_labels, label_array, stratified_folds
from clipdebias.probes.linear import LinearProbe
from clipdebias.probes.prompts import named_prototypes
from clipdebias.projection.zero_shot import zero_shot

type _Attribute = ArrayLike | Mapping[Any, ArrayLike]
type Attributes = _Attribute | Sequence[_Attribute]
_FITTED_ROWS = 50_000  # plenty for a head that only sorts rows into groups


def attribute_columns(
    attribute: Attributes | None, X: np.ndarray, classes: np.ndarray
) -> list[np.ndarray]:
    """A complete array of labels for each attribute in what `DebiasedProbe.fit` was given."""
    if attribute is None:
        return []
    if isinstance(attribute, Mapping):
        values, prototypes = named_prototypes(attribute, name="attribute")
        require_same_width(X=X.shape, attribute=prototypes.shape)
        return [np.array(values)[zero_shot(X, prototypes)]]
    if isinstance(attribute, list | tuple) and any(isinstance(a, Mapping) for a in attribute):
        return [column for part in attribute for column in attribute_columns(part, X, classes)]
    table = label_array(attribute, "attribute").astype(object)
    if len(table) != len(X):
        raise ValueError(
            f"attribute must have shape ({len(X)},) or ({len(X)}, attributes), not {table.shape}"
        )
    return [completed(column, X, classes) for column in table.reshape(len(X), -1).T]


def background_classes(
    background: ArrayLike, classes: np.ndarray, folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """The class that each row's background suggests, judged by a head that never saw the row."""
    rows = as_matrix(background, "background")
    if len(rows) != len(classes):
        raise ValueError(f"background has {len(rows)} rows, but X has {len(classes)}")
    require_finite(rows, "background")
    assignment, suggested = stratified_folds(classes, folds, rng), classes.copy()
    head, sample = firm_probe(rows, "classes"), capped_sample(classes, _FITTED_ROWS, rng)
    for fold in np.unique(assignment[assignment >= 0]):
        held, seen = assignment == fold, sample[assignment[sample] != fold]
        suggested[held] = head.fit(rows[seen], classes[seen]).predict(rows[held])
    return suggested


def completed(labels: np.ndarray, X: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Predict the missing labels from the rows that have one."""
    known = ~pd.isna(labels)
    if known.all():
        return labels
    names, codes = encode_labels(labels[known], "attribute")
    if len(names) < 2:
        raise ValueError("a partly labelled attribute needs labelled rows of two values or more")
    # Balanced over the class too, or the head could read the attribute off the class.
    sample = capped_sample(codes, _FITTED_ROWS, np.random.RandomState(0))
    seen = np.flatnonzero(known)[sample]
    head = firm_probe(X[seen], "groups").fit(X[seen], codes[sample], attribute=classes[seen])
    labels[~known] = np.array(names, dtype=object)[head.predict(X)[~known]]
    return labels


def firm_probe(rows: np.ndarray, balance: Literal["classes", "groups"] | None) -> LinearProbe:
    """A head so strongly regularised that it learns what is plain, such as the scenery."""
    return LinearProbe(C=1 / total_variance(rows), balance=balance)


def firm_predictions(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """What a head that can learn little but the shortcut says of its own training rows."""
    head = LinearProbe(C=30 / len(rows) / total_variance(rows), balance="classes")
    return head.fit(rows, classes).predict(rows)
