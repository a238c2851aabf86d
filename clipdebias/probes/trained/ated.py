"""ATE-D (Patil, Maharana and Bansal, 2023)."""

import numpy as np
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

    What survives compression to `code_size` dimensions is taken to be a confounder, and
    `n_confounders` clusters of the codes form their dictionary. It takes pairs only: one scalar on
    a single vector changes no linear head's answer.
    """

    code_size: int = 64
    n_confounders: int = 10

    def weights(self, X: np.ndarray) -> np.ndarray:
        """The (n, 2) factors, from 0 to 2, on the images and the questions."""
        codes = unit(widened(np.asarray(self._plain(X))) @ self.encoder_.T)
        return 1 - (codes @ self.dictionary_.T).mean(axis=2)

    def _learn_scale(self, X: np.ndarray) -> None:
        if X.shape[1:-1] != (2,):
            raise ValueError(
                f"ATED takes image-question pairs, (n, 2, d), not {X.shape}; "
                "for single vectors, use Backdoor or TED"
            )
        vectors, seed = X.reshape(-1, X.shape[2]), self.random_state
        # Uncentred truncated SVD is the best linear autoencoder with tied weights.
        size = min(self.code_size, *vectors.shape)
        self.encoder_ = randomized_svd(vectors, size, random_state=seed)[2]
        clusters = KMeans(min(self.n_confounders, len(vectors)), random_state=seed)
        self.dictionary_ = unit(clusters.fit(vectors @ self.encoder_.T).cluster_centers_)
        super()._learn_scale(X * self.weights(X)[..., None])

    def _tensor(self, X: np.ndarray) -> Tensor:
        return super()._tensor(X * self.weights(X)[..., None])
