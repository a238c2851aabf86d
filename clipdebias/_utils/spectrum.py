"""The eigendecomposition of a covariance of embeddings."""

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()  # once, as finding them takes longer than a small fit


def spectrum(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances in rising order, and their axes as columns.

    LAPACK's threads wait for each other at every column. They gain little on an idle machine,
    and beside one busy program they take twenty times as long as a single thread.
    """
    with _LIBRARIES.limit(limits=1, user_api="blas"):
        return scipy.linalg.eigh(covariance, driver="evd")
