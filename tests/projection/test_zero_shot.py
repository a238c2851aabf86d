import numpy as np
import pytest
import torch

from clipdebias import zero_shot


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named_in_a_later_block_and_where_no_prompt_looks(dtype, value):
    X = np.ones((3000, 256), dtype)
    X[2999, 200] = value
    with pytest.raises(ValueError, match="row 2999"):
        zero_shot(X, np.eye(256)[:2])


def test_zero_shot_is_by_cosine_and_averages_unit_prompts():
    X = np.array([[1, 0.9, 0], [0.1, 0, 1]])
    assert zero_shot(X, [[1, 0, 0], [0, 50, 1]]).tolist() == [0, 0]
    ensembles = [[[1, 0, 0]], [[0, 50, 0], [0, 0, 1]]]
    assert zero_shot(X, ensembles).tolist() == [0, 1]
    assert zero_shot(torch.tensor(X), torch.eye(3)[:, None]).tolist() == [0, 2]
    with pytest.raises(ValueError, match="X has 3 but class_embeddings has 2"):
        zero_shot(X, np.eye(2))
    with pytest.raises(ValueError, match="row 1"):
        zero_shot([[1, 0], [np.nan, 0]], np.eye(2))
