"""Picking few-shot exemplars for CLIP: our analogue of latent-concept selection."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.labels import encode_labels, group_codes, group_members, stratified_folds
from clipdebias.probes.trained.training import Plan, train
from clipdebias.probes.zero_shot import named_prototypes

_LOGIT_SCALE, _STEPS, _FOLDS = 30.0, 60, 5


def exemplar_scores(X: Any, y: Any, class_embeddings: Any, *, seed: int = 0) -> np.ndarray:
    """Each row's out-of-fold probability of its own label, under a learnt concept for each class.

    The concepts start from `class_embeddings`, and classify by cosine.
    """
    rows = unit(as_matrix(X, "X"))
    require_finite(rows, "X")
    labels, classes = encode_labels(y, "y", len(rows))
    names, prototypes = named_prototypes(class_embeddings, labels)
    require_same_width(X=rows.shape, class_embeddings=prototypes.shape)
    start = prototypes[[names.index(label) for label in labels]]
    folds, scores = (
        stratified_folds(classes, _FOLDS, np.random.RandomState(seed)),
        np.zeros(len(rows)),
    )
    for fold in np.unique(folds):
        held = folds == fold
        concepts = _learn_concepts(rows[~held], classes[~held], start)
        chances = torch.from_numpy(_LOGIT_SCALE * rows[held] @ concepts.T).softmax(dim=1).numpy()
        scores[held] = chances[np.arange(len(chances)), classes[held]]
    return scores


def select_exemplars(
    X: Any, y: Any, class_embeddings: Any, k: int = 4, *, attribute: Any = None, seed: int = 0
) -> np.ndarray:
    """The rows of each class's k best exemplars, for `ZeroShotClassifier().fit`.

    The most confident rows tend to be the ones with the shortcut. With `attribute`, each group
    gives k.
    """
    scores, classes = exemplar_scores(X, y, class_embeddings, seed=seed), encode_labels(y, "y")[1]
    members = group_members(classes if attribute is None else group_codes(classes, attribute))
    return np.concatenate([rows[np.argsort(-scores[rows], kind="stable")[:k]] for rows in members])


def _learn_concepts(rows: np.ndarray, classes: np.ndarray, start: np.ndarray) -> np.ndarray:
    X, y = torch.tensor(rows, dtype=torch.float32), torch.tensor(classes)
    weights = 1 / torch.bincount(y, minlength=len(start)).clamp_min(1)
    concepts = torch.nn.ParameterList([torch.tensor(start, dtype=torch.float32)])

    def epoch() -> Any:
        yield F.cross_entropy(_LOGIT_SCALE * X @ F.normalize(concepts[0]).T, y, weights)

    with torch.enable_grad():
        train(Plan(concepts, torch.optim.SGD(concepts.parameters(), 0.03, 0.9), epoch), _STEPS)
    return unit(concepts[0].detach().numpy())
