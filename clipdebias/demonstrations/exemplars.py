"""Picking few-shot exemplars for CLIP: our analogue of latent-concept selection."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, unit
from clipdebias._utils.labels import encode_labels, group_codes, group_members, stratified_folds
from clipdebias.probes.prompts import Prompts, prototypes_of
from clipdebias.probes.trained.loop import Plan, train

_LOGIT_SCALE, _STEPS, _FOLDS = 30.0, 60, 5


def exemplar_scores(
    X: ArrayLike, y: ArrayLike, class_embeddings: Prompts, *, seed: int = 0
) -> np.ndarray:
    """Each row's out-of-fold probability of its own label, under a learnt concept for each class.

    Parameters
    ----------
    X : (n, d) array or tensor
        Embeddings.
    y : (n,) array
        Their classes.
    class_embeddings : dict or array
        The prompts that the concepts start from, as for `ZeroShotClassifier`.
    seed : int, default=0
        Seeds the folds.

    Returns
    -------
    (n,) array
        The probabilities, from cosines to the concepts.

    Examples
    --------
    >>> from clipdebias.demonstrations import exemplar_scores
    >>> X = [[1, 0.1], [1, 0.2], [0.2, 1], [0.1, 1], [0.3, 1], [0.2, 1]]
    >>> y = ["ant", "ant", "ant", "bee", "bee", "bee"]  # row 2 is mislabelled
    >>> int(exemplar_scores(X, y, {"ant": [1, 0], "bee": [0, 1]}).argmin())
    2
    """
    rows = unit(as_matrix(X, "X"))
    require_finite(rows, "X")
    labels, classes = encode_labels(y, "y", len(rows))
    start = prototypes_of(labels, class_embeddings, rows.shape[1])
    folds = stratified_folds(classes, _FOLDS, np.random.RandomState(seed))
    scores = np.zeros(len(rows))
    for fold in np.unique(folds):
        held = folds == fold
        concepts = _learn_concepts(rows[~held], classes[~held], start)
        chances = torch.from_numpy(_LOGIT_SCALE * rows[held] @ concepts.T).softmax(dim=1).numpy()
        scores[held] = chances[np.arange(len(chances)), classes[held]]
    return scores


def select_exemplars(
    X: ArrayLike,
    y: ArrayLike,
    class_embeddings: Prompts,
    k: int = 4,
    *,
    attribute: ArrayLike | None = None,
    seed: int = 0,
) -> np.ndarray:
    """The rows with the best `exemplar_scores` in each class, for `ZeroShotClassifier().fit`.

    Parameters
    ----------
    X : (n, d) array or tensor
        Embeddings.
    y : (n,) array
        Their classes.
    class_embeddings : dict or array
        The prompts that the concepts start from, as for `ZeroShotClassifier`.
    k : int, default=4
        How many each class gives.
    attribute : (n,) array, optional
        The most confident rows tend to be the ones with the shortcut. With this, each group
        gives k.
    seed : int, default=0
        Seeds the folds.

    Returns
    -------
    array of int
        Positions in X, by class, best first.

    Examples
    --------
    >>> from clipdebias.demonstrations import select_exemplars
    >>> X = [[1, 0.1], [1, 0.2], [0.2, 1], [0.1, 1], [0.3, 1], [0.2, 1]]
    >>> y = ["ant", "ant", "ant", "bee", "bee", "bee"]  # row 2 is mislabelled
    >>> sorted(select_exemplars(X, y, {"ant": [1, 0], "bee": [0, 1]}, k=2)[:2].tolist())
    [0, 1]
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    scores, classes = exemplar_scores(X, y, class_embeddings, seed=seed), encode_labels(y, "y")[1]
    members = group_members(classes if attribute is None else group_codes(classes, attribute))
    return np.concatenate([rows[np.argsort(-scores[rows], kind="stable")[:k]] for rows in members])


def _learn_concepts(rows: np.ndarray, classes: np.ndarray, start: np.ndarray) -> np.ndarray:
    X, y = torch.tensor(rows, dtype=torch.float32), torch.tensor(classes)
    weights = 1 / torch.bincount(y, minlength=len(start)).clamp_min(1)
    concepts = torch.nn.ParameterList([torch.tensor(start, dtype=torch.float32)])

    def epoch() -> Iterator[torch.Tensor]:
        yield F.cross_entropy(_LOGIT_SCALE * X @ F.normalize(concepts[0]).T, y, weights)

    with torch.enable_grad():
        train(Plan(concepts, torch.optim.SGD(concepts.parameters(), 0.03, 0.9), epoch), _STEPS)
    return unit(concepts[0].detach().numpy())
