import numpy as np
import pytest

from clipdebias import zero_shot


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named_in_a_later_block_and_where_no_prompt_looks(dtype, value):
    X = np.ones((3000, 256), dtype)
    X[2999, 200] = value
    with pytest.raises(ValueError, match="row 2999"):
        zero_shot(X, np.eye(256)[:2])
