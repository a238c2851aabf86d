"""The eigendecomposition of a covariance of embeddings."""

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits


def spectrum(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances in rising order, and their axes as columns.

    LAPACK's threads wait for each other at every column. They gain little on an idle machine,
    and beside one busy program they take twenty times as long as a single thread.
    """
    with threadpool_limits(1, "blas"):
        return scipy.linalg.eigh(covariance, driver="evd")
