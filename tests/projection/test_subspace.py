import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from clipdebias import project_out

rng = np.random.default_rng(0)
X, B = rng.standard_normal((20, 12)), rng.standard_normal((3, 12))


def by_formula(x, directions):
    columns = directions.T
    return x - x @ (columns @ np.linalg.inv(columns.T @ columns) @ columns.T)


def test_shared_single_and_per_row_directions_match_the_formula():
    np.testing.assert_allclose(project_out(X, B), by_formula(X, B), atol=1e-12)
    np.testing.assert_allclose(project_out(X[0], B[0]), by_formula(X[0], B[:1]), atol=1e-12)
    own = rng.standard_normal((20, 3, 12))
    expected = [by_formula(x, directions) for x, directions in zip(X, own, strict=True)]
    np.testing.assert_allclose(project_out(X, own), expected, atol=1e-12)


@given(st.integers(0, 2**32), st.integers(1, 8), st.booleans())
def test_it_is_orthogonal_idempotent_and_blind_to_scale_and_order(seed, k, per_row):
    rng = np.random.default_rng(seed)
    directions = rng.standard_normal((20, k, 12) if per_row else (k, 12))
    clean = project_out(X, directions)
    assert np.abs(directions @ clean[:, :, None]).max() < 1e-9
    np.testing.assert_allclose(project_out(clean, directions), clean, atol=1e-9)
    scrambled = directions[..., rng.permutation(k), :] * 10 ** rng.uniform(-12, 12, (k, 1))
    np.testing.assert_allclose(project_out(X, scrambled), clean, atol=1e-9)


@pytest.mark.parametrize(("dtype", "atol"), [(float, 1e-9), (np.float32, 1e-5), (np.float16, 1e-2)])
def test_repeated_dependent_and_zero_directions_remove_nothing_more(dtype, atol):
    padded = np.vstack([B, 0.3 * B[0], B[1] - B[2], np.zeros(12), *[B] * 5]).astype(dtype)
    for directions in padded, np.tile(padded, (20, 1, 1)):
        np.testing.assert_allclose(project_out(X, directions), by_formula(X, B), atol=atol)


def test_a_small_but_real_difference_is_removed_and_rounding_is_not():
    real, rounding = (np.array([B[0], B[0] + size * B[1]]) for size in (1e-5, 1e-10))
    np.testing.assert_allclose(project_out(X, real), by_formula(X, B[:2]), atol=1e-8)
    np.testing.assert_allclose(project_out(X, rounding), by_formula(X, B[:1]), atol=1e-8)


@pytest.mark.parametrize("nothing", [[], np.zeros(12), np.empty((0, 12)), np.empty((20, 0, 12))])
def test_no_directions_give_a_copy(nothing):
    clean = project_out(X, nothing)
    np.testing.assert_array_equal(clean, X)
    assert not np.shares_memory(clean, X)


def test_normalize_leaves_a_row_inside_the_span_at_zero():
    rows = np.vstack([X[:2], B[0] + B[1], np.zeros(12)]).astype(np.float32)
    lengths = np.linalg.norm(project_out(rows, B, normalize=True), axis=1)
    np.testing.assert_allclose(lengths, [1, 1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_arrays_keep_their_type_and_are_not_changed(dtype):
    rows, directions = X.astype(dtype), B.astype(dtype)
    rows.flags.writeable = directions.flags.writeable = False
    assert project_out(rows, directions, normalize=True).dtype == dtype


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_tensors_stay_tensors(dtype):
    rows = torch.tensor(X, dtype=dtype, requires_grad=True)
    clean = project_out(rows, torch.tensor(np.vstack([B, B[0] + B[1]]), dtype=dtype))
    assert clean.dtype == dtype
    np.testing.assert_allclose(clean.detach().float(), by_formula(X, B), atol=0.05)
    clean.sum().backward()
    np.testing.assert_allclose(rows.grad.float(), by_formula(np.ones_like(X), B), atol=0.05)


@pytest.mark.parametrize(
    ("rows", "directions", "message"),
    [
        (np.where(np.arange(20)[:, None] == 7, np.nan, X), B, "X has NaN.*row 7"),
        (X, B * np.inf, "B has NaN"),
        (X, np.full((20, 1, 12), np.nan), "B has NaN"),
        (X, B[:, :5], "X has 12 but B has 5"),
        (X, np.ones((4, 2, 12)), "4 rows, but X has 20"),
        (X, X, "span all 12"),
        (X, np.tile(np.eye(12), (20, 1, 1)), "span all 12"),
        (X[None], B, "shape"),
    ],
)
def test_bad_input_is_named(rows, directions, message):
    with pytest.raises(ValueError, match=message):
        project_out(rows, directions)


def test_it_builds_no_square_matrix():
    wide = rng.standard_normal((6, 20_000))
    tracemalloc.start()
    project_out(wide[:3], wide[3:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * wide.nbytes


def test_it_imports_numpy_only():
    script = (
        "import sys; from clipdebias import project_out;"
        "assert not {'torch', 'sklearn', 'scipy', 'pandas', 'faiss', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
