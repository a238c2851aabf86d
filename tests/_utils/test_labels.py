import numpy as np
import pandas as pd
import pytest
import torch

from clipdebias._utils.labels import encode_labels


@pytest.mark.parametrize("kind", [np.array, torch.tensor, np.ndarray.tolist, np.bool_])
def test_one_hot_rows_are_one_label(kind):
    names, codes = encode_labels(kind(np.eye(3)[[2, 0, 1, 0]]), "y")
    assert (names, codes.tolist()) == ([0, 1, 2], [2, 0, 1, 0])


def test_a_one_hot_table_has_its_columns_names_and_a_column_is_plain_labels():
    labels = ["bee", "ant", "bee"]
    for table in pd.get_dummies(labels), np.array(labels)[:, None]:
        names, codes = encode_labels(table, "y")
        assert (names, codes.tolist()) == (["ant", "bee"], [1, 0, 1])


def test_other_tables_are_several_attributes():
    assert encode_labels([[0, 1], [1, 0], [1, 1]], "attribute")[0] == [(0, 1), (1, 0), (1, 1)]
    assert encode_labels([[2, 1], [1, 0]], "attribute")[0] == [(1, 0), (2, 1)]
    with pytest.raises(ValueError, match="attribute has a missing value in row 1"):
        encode_labels([[0, 1], [1, pd.NA]], "attribute")
