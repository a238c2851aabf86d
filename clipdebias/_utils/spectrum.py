"""The eigendecomposition of a covariance of embeddings."""

import numpy as np
import scipy.linalg

from clipdebias._utils.blas import one_blas_thread


def spectrum(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances in rising order, and their axes as columns.

    LAPACK's threads wait for each other at every column. They gain little on an idle machine,
    and beside one busy program they take twenty times as long as a single thread.
    """
    with one_blas_thread():
        return scipy.linalg.eigh(covariance, driver="evd")
