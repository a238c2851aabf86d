"""Each row's shortcut: given, completed, or inferred from prompts or from its background."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from clipdebias.arrays import as_matrix, is_tensor, require_finite
from clipdebias.labels import encode_labels, stratified_folds
from clipdebias.probes.linear import LinearProbe
from clipdebias.probes.zero_shot import ZeroShotClassifier


def attribute_columns(attribute: Any, X: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    """A complete array of labels for each attribute in what `DebiasedProbe.fit` was given."""
    if attribute is None:
        return []
    if isinstance(attribute, Mapping):
        return [ZeroShotClassifier(attribute).fit().predict(X)]
    if isinstance(attribute, list | tuple) and any(isinstance(a, Mapping) for a in attribute):
        return [column for part in attribute for column in attribute_columns(part, X, classes)]
    table = np.array(attribute.cpu() if is_tensor(attribute) else attribute, dtype=object)
    if table.ndim not in (1, 2) or len(table) != len(X):
        raise ValueError(
            f"attribute must have shape ({len(X)},) or ({len(X)}, attributes), not {table.shape}"
        )
    return [_completed(column, X, classes) for column in table.reshape(len(X), -1).T]


def background_classes(
    background: Any, classes: np.ndarray, folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """The class that each row's background suggests, judged by a head that never saw the row."""
    rows = as_matrix(background, "background")
    if len(rows) != len(classes):
        raise ValueError(f"background has {len(rows)} rows, but X has {len(classes)}")
    require_finite(rows, "background")
    assignment, suggested = stratified_folds(classes, folds, rng), classes.copy()
    # Strongly regularised, so that it learns the scenery and not the subject's remains.
    head = _firm_probe(rows, "classes")
    for fold in np.unique(assignment[assignment >= 0]):
        held = assignment == fold
        suggested[held] = head.fit(rows[~held], classes[~held]).predict(rows[held])
    return suggested


def _completed(labels: np.ndarray, X: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Predict the missing labels from the rows that have one."""
    known = ~pd.isna(labels)
    if known.all():
        return labels
    names, codes = encode_labels(labels[known], "attribute")
    if len(names) < 2:
        raise ValueError("a partly labelled attribute needs labelled rows of two values or more")
    # Balanced over the class too, or the head could read the attribute off the class.
    head = _firm_probe(X, "groups").fit(X[known], codes, attribute=classes[known])
    labels[~known] = np.array(names, dtype=object)[head.predict(X[~known])]
    return labels


def _firm_probe(rows: np.ndarray, balance: Any) -> LinearProbe:
    return LinearProbe(C=1 / (float(rows.var(axis=0).sum()) or 1.0), balance=balance)
