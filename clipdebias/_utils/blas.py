"""Keeping NumPy's and SciPy's linear algebra to one thread."""

from contextlib import AbstractContextManager

import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that it is found below
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()  # once, as finding them takes longer than a small fit


def one_blas_thread() -> AbstractContextManager[object]:
    return _LIBRARIES.limit(limits=1, user_api="blas")
