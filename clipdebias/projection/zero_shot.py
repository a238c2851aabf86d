"""Zero-shot classification by cosine."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from clipdebias._utils.arrays import as_matrix, require_finite, require_same_width, unit
from clipdebias._utils.blocks import map_blocks, widened

if TYPE_CHECKING:
    from torch import Tensor

type Ensembles = Collection[ArrayLike] | Tensor  # a vector, or several, for each class


def class_prototypes(class_embeddings: Ensembles, name: str = "class_embeddings") -> np.ndarray:
    """One unit vector for each class: its prompt, or the mean of its ensemble's unit vectors."""
    if len(class_embeddings) == 0:
        raise ValueError(f"{name} must hold a vector, or several, for each class")
    ensembles = {
        f"class {index}": as_matrix(prompts, name) for index, prompts in enumerate(class_embeddings)
    }
    require_same_width(**{which: prompts.shape for which, prompts in ensembles.items()})
    for which, prompts in ensembles.items():
        require_finite(prompts, f"{which} of {name}")
        if not prompts.any():
            raise ValueError(f"{which} of {name} is empty or zero")
    return unit(np.stack([unit(prompts).mean(axis=0) for prompts in ensembles.values()]))


def zero_shot(X: ArrayLike, class_embeddings: Ensembles) -> np.ndarray:
    """The index of the nearest class, by cosine, for each row of X.

    Parameters
    ----------
    X : (n, d) array or tensor
        The images' embeddings. A memory-mapped array is read a block at a time.
    class_embeddings : (classes, d) array or tensor
        A prompt's embedding for each class. For ensembles, (classes, prompts, d) or a list with
        a (prompts, d) array for each class, whose unit vectors are averaged.

    Returns
    -------
    (n,) array of int
        Indices into `class_embeddings`. `ZeroShotClassifier` answers in labels instead.

    Examples
    --------
    >>> from clipdebias import zero_shot
    >>> cat, dog = [1.0, 0.0], [0.0, 1.0]
    >>> zero_shot([[0.2, 0.9], [0.8, 0.3]], [cat, dog])
    array([1, 0])
    """
    rows, prototypes = as_matrix(X, "X"), class_prototypes(class_embeddings)
    require_same_width(X=rows.shape, class_embeddings=prototypes.shape)
    nearest = np.empty(len(rows), np.intp)

    @np.errstate(invalid="ignore")
    def classify(block: slice) -> None:
        scores = widened(rows[block]) @ prototypes.T
        # A NaN or an infinity shows in these few products, which saves a pass over the rows.
        if not np.isfinite(scores).all():
            require_finite(rows[block], "X", block.start)
        nearest[block] = scores.argmax(axis=1)

    list(map_blocks(classify, len(rows), rows.shape[1]))
    return nearest
