"""The sufficiency score (Patil, Maharana and Bansal, 2023)."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from clipdebias._utils.arrays import as_matrix, to_numpy
from clipdebias._utils.labels import encode_labels, group_codes, group_means, within_class_effects
from clipdebias.projection import project_out


class Probabilistic(Protocol):
    """A fitted classifier of ours or of scikit-learn's."""

    def predict_proba(self, X: ArrayLike, /) -> np.ndarray: ...


def sufficiency(from_spurious: ArrayLike, from_whole: ArrayLike) -> float:
    """How much of a model's certainty the spurious part of its input yields alone.

    Certainty is KL divergence from the uniform. The score depends on the temperature and the
    class prior, so report accuracy beside it.

    Parameters
    ----------
    from_spurious : (n, classes) array or tensor
        The model's probabilities when it is shown only the spurious part.
    from_whole : (n, classes) array or tensor
        Its probabilities for the whole input.

    Returns
    -------
    float
        The ratio of the two certainties. Lower is better, and it can pass 1. It is NaN if the
        model is certain of nothing.

    Examples
    --------
    >>> from clipdebias.metrics import sufficiency
    >>> sufficiency([[0.5, 0.5]], [[0.9, 0.1]])
    0.0
    >>> round(sufficiency([[0.8, 0.2]], [[0.9, 0.1]]), 2)
    0.52
    """
    parts = as_matrix(from_spurious, "from_spurious"), as_matrix(from_whole, "from_whole")
    if parts[0].shape != parts[1].shape:
        raise ValueError(f"the probabilities differ in shape: {parts[0].shape}, {parts[1].shape}")
    if not all((p >= 0).all() and np.allclose(p.sum(axis=1), 1, atol=1e-2) for p in parts):
        raise ValueError("sufficiency takes probabilities, whose rows sum to 1")
    alone, whole = (np.log(p.shape[1]) - entr(p.astype(float)).sum(axis=1).mean() for p in parts)
    return float(max(alone, 0) / whole) if whole > 1e-9 else float("nan")


def spurious_part(X: ArrayLike, directions: ArrayLike, mean: ArrayLike) -> np.ndarray:
    """Each row's component along `directions`, with the rest set to `mean`.

    Parameters
    ----------
    X : (n, d) array or tensor
        The embeddings.
    directions : (d,) or (k, d) array or tensor
        Those in which the shortcut lies.
    mean : (d,) array or tensor
        A neutral row, such as the mean of the training groups' means.

    Returns
    -------
    (n, d) array
        Rows that differ only in the shortcut, to score with `sufficiency`.

    Examples
    --------
    >>> from clipdebias.metrics import spurious_part
    >>> spurious_part([[3.0, 7.0], [-2.0, 4.0]], [1.0, 0.0], mean=[0.0, 5.0])
    array([[ 3.,  5.],
           [-2.,  5.]])
    """
    rows = as_matrix(X, "X")
    return rows - project_out(rows - to_numpy(mean, "mean"), directions)


def question_part(pairs: ArrayLike, mean_image: ArrayLike) -> np.ndarray:
    """Image-question pairs with every image replaced by the same one.

    Parameters
    ----------
    pairs : (n, 2, d) array or tensor
        Each image's embedding, then its question's.
    mean_image : (d,) array or tensor
        The mean of the training images' embeddings.

    Returns
    -------
    (n, 2, d) array
        Pairs that differ only in the question, to score with `sufficiency`.

    Examples
    --------
    >>> from clipdebias.metrics import question_part
    >>> question_part([[[1.0, 2.0], [3.0, 4.0]]], mean_image=[0.0, 0.0])
    array([[[0., 0.],
            [3., 4.]]])
    """
    blind = to_numpy(pairs, "pairs").copy()
    blind[:, 0] = to_numpy(mean_image, "mean_image")
    return blind


def attribute_sufficiency(
    head: Probabilistic, X: ArrayLike, *, train: tuple[ArrayLike, ArrayLike, ArrayLike]
) -> float:
    """How much of a fitted head's certainty the attribute's directions yield alone.

    Parameters
    ----------
    head : classifier
        Fitted, and with `predict_proba`.
    X : (n, d) array or tensor
        The rows to score.
    train : (X, y, attribute)
        It gives the directions, within classes, and the mean, over groups, so that a common class
        does not pass for certainty.

    Returns
    -------
    float
        The `sufficiency`: about 0 for a head that ignores the attribute, and 1 for one that uses
        nothing else.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from clipdebias.metrics import attribute_sufficiency
    >>> y, place = [0, 0, 1, 1], [0, 1, 0, 1]
    >>> X = np.column_stack([y, place]).astype(float)
    >>> fair, fooled = (LogisticRegression(alpha=0.01).fit(X, target) for target in (y, place))
    >>> [round(attribute_sufficiency(h, X, train=(X, y, place)), 2) for h in (fair, fooled)]
    [0.0, 1.0]
    """
    rows = as_matrix(train[0], "train's X")
    classes, values = (encode_labels(labels, "train", len(rows))[1] for labels in train[1:])
    effects = within_class_effects(rows, classes, values)
    mean = group_means(rows, group_codes(classes, values)).mean(axis=0)
    alone = spurious_part(X, effects[1:] - effects[0], mean)
    return sufficiency(head.predict_proba(alone), head.predict_proba(X))
