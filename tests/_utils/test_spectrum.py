import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

from clipdebias._utils.spectrum import spectrum


def test_a_spectrum_takes_one_thread_and_gives_the_others_back(monkeypatch):
    blas, eigh, seen = ThreadpoolController().select(user_api="blas"), scipy.linalg.eigh, []

    def threads():
        return {library["num_threads"] for library in blas.info()}

    def watched(*arguments, **settings):
        seen.append(threads())
        return eigh(*arguments, **settings)

    monkeypatch.setattr(scipy.linalg, "eigh", watched)
    with blas.limit(limits=2):
        before = threads()
        variances, axes = spectrum(np.diag([3.0, 1.0]))
        assert seen == [{1}] and threads() == before != {1}
    assert variances.tolist() == [1, 3] and np.abs(axes).tolist() == [[0, 1], [1, 0]]
