"""Made-up embeddings with a known shortcut, for trying a head without a model."""

import numpy as np


def shortcut_rows(
    count: int, agreement: float = 0.95, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Noise in which the class shifts axis 0 a little, and the attribute shifts axis 1 a lot.

    A head that ignores axis 1 can get 84% of every group right.

    Parameters
    ----------
    count : int
        The number of rows.
    agreement : float
        The share of rows whose attribute equals their class. At 0, all go against the shortcut.
    seed : int
        Seeds the draw.

    Returns
    -------
    X : (count, 16) array
    y, attribute : (count,) arrays of 0 and 1
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    attribute = np.where(rng.random(count) < agreement, y, 1 - y)
    X = rng.standard_normal((count, 16))
    X[:, 0] += 2 * y - 1
    X[:, 1] += 6 * attribute - 3
    return X, y, attribute
