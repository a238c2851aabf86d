"""Large inputs are streamed, and those past a limit are refused."""

import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from clipdebias import DebiasedProbe, LinearProbe, group_report, project_out, zero_shot
from clipdebias.probes import linear
from clipdebias.projection import random_backgrounds


@pytest.mark.parametrize("classes", [2, 4])
def test_a_streamed_probe_reaches_the_optimum_for_all_rows(classes, monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.choice(classes, 6000, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    X = ((rng.normal(size=(6000, 20)) + 2 * np.eye(20)[y]) * np.logspace(0, -1, 20) + 3).astype(
        np.float16
    )
    exact = LogisticRegression(alpha=10, tol=1e-8, max_iter=5000).fit(X.astype(float), y)
    monkeypatch.setattr(linear, "_IN_MEMORY", 20 * 400)
    head = LinearProbe(C=0.1).fit(X, y)
    np.testing.assert_allclose(head.predict_proba(X), exact.predict_proba(X), atol=0.01)
    assert head.n_iter_[0] < 40


@pytest.mark.parametrize(
    "job", ["project_out", "per-row", "zero_shot", "LinearProbe", "DebiasedProbe"]
)
def test_a_mapped_array_is_never_copied_whole(job, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, (100_000, 256))
    X[:] = np.tile(rng.normal(size=(1000, 256)).astype(np.float16), (100, 1))
    y, B = X[:, 0] > 0, rng.normal(size=(10, 256))
    monkeypatch.setattr(linear, "_IN_MEMORY", 1_000_000)
    monkeypatch.setattr("clipdebias.probes.debiased.probe._TUNING_ROWS", 5000)
    monkeypatch.setattr("clipdebias._utils.threads.core_count", lambda: 2)
    jobs = {
        "project_out": lambda: project_out(X, B),
        "per-row": lambda: project_out(X, random_backgrounds(X, B, 2)),
        "zero_shot": lambda: zero_shot(X, B),
        "LinearProbe": lambda: LinearProbe(C=0.01).fit(X, y).predict(X),
        "DebiasedProbe": lambda: DebiasedProbe().fit(X, y, attribute=X[:, 1] > 0).predict(X),
    }
    tracemalloc.start()
    try:
        result = jobs[job]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - result.nbytes < X.nbytes
    if "Probe" in job:
        assert group_report(y, result).worst > 0.95


def test_too_many_classes_or_groups_are_refused():
    X, rows = np.ones((60_000, 2)), np.arange(60_000)
    with pytest.raises(ValueError, match="limit of 25,000"):
        LinearProbe().fit(X, rows // 2)
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="limit of 20,000"):
        DebiasedProbe().fit(X, rows % 100, attribute=rows // 100)
