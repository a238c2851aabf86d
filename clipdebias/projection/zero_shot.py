"""Zero-shot classification by cosine."""

from typing import Any

import numpy as np

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.blocks import map_blocks, widened


def class_prototypes(class_embeddings: Any) -> np.ndarray:
    """One unit vector for each class: its prompt, or the mean of its ensemble's unit vectors."""
    if len(class_embeddings) == 0:
        raise ValueError("class_embeddings must hold a vector, or several, for each class")
    ensembles = {
        f"class {index}": as_matrix(prompts, "class_embeddings")
        for index, prompts in enumerate(class_embeddings)
    }
    require_same_width(**{name: prompts.shape for name, prompts in ensembles.items()})
    for name, prompts in ensembles.items():
        require_finite(prompts, f"{name} of class_embeddings")
        if not prompts.any():
            raise ValueError(f"{name} of class_embeddings is empty or zero")
    return unit(np.stack([unit(prompts).mean(axis=0) for prompts in ensembles.values()]))


def zero_shot(X: Any, class_embeddings: Any) -> np.ndarray:
    """The index of the nearest class, by cosine, for each row of X.

    `class_embeddings` is (classes, d), or for prompt ensembles (classes, prompts, d) or a list
    with a (prompts, d) array for each class.
    """
    rows, prototypes = as_matrix(X, "X"), class_prototypes(class_embeddings)
    require_same_width(X=rows.shape, class_embeddings=prototypes.shape)
    require_finite(rows, "X")
    nearest = np.empty(len(rows), np.intp)

    def classify(block: slice) -> None:
        nearest[block] = (widened(rows[block]) @ prototypes.T).argmax(axis=1)

    list(map_blocks(classify, len(rows), rows.shape[1]))
    return nearest
