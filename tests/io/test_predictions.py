"""A model's answers read alike in every form that people save them in."""

import numpy as np
import pandas as pd
import pytest

from clipdebias.io.reading import read_rows

DOG = np.array([0.25, 0.75, 0.5, np.nan])
LABELS = ["cat", "dog", "dog", "cat"]


def read(columns, predictions, labels=LABELS):
    table = pd.DataFrame({"path": list("abcd"), "label": labels} | columns)
    return read_rows(table, embeddings=np.eye(4), predictions=predictions, needs_labels=True)


@pytest.mark.parametrize(
    ("columns", "predictions"),
    [
        ({"p_cat": 1 - DOG, "P_Dog": DOG}, "p"),
        ({"p: dog": 100 * DOG, "p: cat": 100 - 100 * DOG}, "p:"),
        (
            {"probability": DOG.clip(0.5), "probability_cat": 1 - DOG, "probability_dog": DOG},
            "probability",
        ),
        ({"logit[cat]": np.log(1 - DOG), "logit[dog]": np.log(DOG)}, "logit"),
        ({"p_cat": ["0,75", "0,25", "0,5", ""]}, "p_cat"),
        ({"out": ["[0.75, 0.25]", "[0.25 0.75]", "[5e-1, .5]", None]}, "OUT"),
        ({"probs": [[0.75, 0.25], [0.25, 0.75], [0.5, 0.5], None]}, "probs"),
        ({}, np.column_stack([1 - DOG, DOG])),
        ({}, pd.DataFrame({"dog": DOG, "cat": 1 - DOG})),
    ],
)
def test_probabilities(columns, predictions):
    rows = read(columns, predictions)
    np.testing.assert_allclose(
        [rows.predictions["cat"], rows.predictions["dog"]], [1 - DOG, DOG], 1e-6
    )
    assert not rows.columns


def test_labels_in_any_spelling_and_answers_that_are_no_class():
    rows = read({"guess": ["Cat ", "DOG", "fox", None]}, "guess")
    np.testing.assert_array_equal(
        list(rows.predictions.values()), [[1, 0, 0, np.nan], [0, 1, 0, np.nan]]
    )
    assert "'fox', count as wrong" in rows.reading


def test_numbered_classes_are_in_the_order_of_their_numbers():
    rows = read({}, np.eye(3)[[0, 1, 2, 0]], [2, 9, 10, 2])
    assert rows.predictions["10"].tolist() == [0, 0, 1, 0]
    assert read({"p": DOG}, "p", [0, 1, 1, 0]).predictions["1"][1] == 0.75


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"q": DOG}, "has no 'p' column"),
        ({"p": DOG}, "whose probability it is; call the column p_cat or p_dog"),
        ({"p": [0, 1, 1, 0]}, "answers '0', which is not a class"),
        ({"p": ["cats", "dog", "dog", "cats"]}, "answers 'cats'"),
        ({"p_cat": DOG, "p_fox": DOG}, "no column for the class 'dog'"),
        ({"p_cat": DOG, "p_dog": [1, "?", 1, 1]}, "must have 2 number"),
        ({"p": [None] * 4}, "no answer for any labelled image"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(columns, message):
    with pytest.raises(ValueError, match=message):
        read(columns, "p")
