import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

from clipdebias._utils.spectrum import spectrum


def test_a_spectrum_takes_one_thread_and_gives_the_others_back(monkeypatch):
    blas, eigh, seen = ThreadpoolController().select(user_api="blas"), scipy.linalg.eigh, []

    def threads():  # faiss brings a BLAS of its own, which SciPy does not use
        return {its["num_threads"] for its in blas.info() if "faiss" not in its["filepath"]}

    def watched(*arguments, **settings):
        seen.append(threads())
        return eigh(*arguments, **settings)

    monkeypatch.setattr(scipy.linalg, "eigh", watched)
    with blas.limit(limits=2):
        before = threads()
        variances, axes = spectrum(np.diag([3.0, 1.0]))
        assert seen == [{1}] and threads() == before != {1}
    assert variances.tolist() == [1, 3] and np.abs(axes).tolist() == [[0, 1], [1, 0]]
