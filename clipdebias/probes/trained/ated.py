"""ATE-D (Patil, Maharana and Bansal, 2023)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from clipdebias._utils.arrays import unit
from clipdebias._utils.blocks import widened
from clipdebias.probes.base import estimator
from clipdebias.probes.trained.mlp import MLPProbe


@estimator
class ATED(MLPProbe):
    """`MLPProbe` on pairs, with each part scaled down by how much it resembles the confounders.

    What survives compression is taken to be a confounder, and clusters of the codes form their
    dictionary. It takes pairs only: one scalar on a single vector changes no linear head's answer.

    Parameters
    ----------
    n_components : int
        The dimensions in which the confounder is sought: the size of the codes.

    Attributes
    ----------
    encoder_ : (n_components, d) array
        From a vector to its code.
    dictionary_ : (n_clusters, n_components) array
        The confounders, as unit codes.

    Examples
    --------
    >>> import numpy as np
    >>> from clipdebias.probes import ATED
    >>> pairs = np.random.default_rng(0).normal(size=(200, 2, 4))
    >>> pairs[:180, :, 1] += 5  # what most rows have in common
    >>> weights = ATED(hidden=16, epochs=1).fit(pairs, pairs[:, 0, 0] > 0).weights(pairs)
    >>> bool(weights[:180].mean() < weights[180:].mean() / 2)
    True
    """

    n_components: int = 64
    n_clusters: int = 10

    def weights(self, X: ArrayLike) -> np.ndarray:
        """The (n, 2) factors, from 0 to 2, on the images and the questions."""
        return self._weights(self._rows(X))

    def _weights(self, pairs: np.ndarray) -> np.ndarray:
        codes = unit(widened(pairs) @ self.encoder_.T)
        return 1 - (codes @ self.dictionary_.T).mean(axis=2)

    def _learn_scale(self, X: np.ndarray) -> None:
        if X.shape[1:-1] != (2,):
            raise ValueError(
                f"ATED takes image-question pairs, (n, 2, d), not {X.shape}; "
                "for single vectors, use Backdoor or TED"
            )
        vectors, seed = X.reshape(-1, X.shape[2]), self.random_state
        # Uncentred truncated SVD is the best linear autoencoder with tied weights.
        size = min(self.n_components, *vectors.shape)
        self.encoder_ = randomized_svd(vectors, size, random_state=seed)[2]
        clusters = KMeans(min(self.n_clusters, len(vectors)), random_state=seed)
        self.dictionary_ = unit(clusters.fit(vectors @ self.encoder_.T).cluster_centers_)
        super()._learn_scale(X * self._weights(X)[..., None])

    def _tensor(self, X: np.ndarray) -> Tensor:
        return super()._tensor(X * self._weights(X)[..., None])
