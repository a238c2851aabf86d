import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from clipdebias import group_report
from clipdebias.metrics import group_shares

Y = ["cat"] * 6 + ["dog"] * 4
PLACE = ["in"] * 4 + ["out"] * 2 + ["in"] + ["out"] * 3
PRED = ["cat"] * 5 + ["dog"] * 4 + ["cat"]
WEIGHTS = {("cat", "in"): 7, ("cat", "out"): 1, ("dog", "in"): 2, ("dog", "out"): 0}


def test_the_figures_match_a_count_by_hand():
    report = group_report(Y, PRED, attribute=PLACE, weights=WEIGHTS)
    assert (report.worst, report.worst_group) == (0.5, ("cat", "out"))
    assert report.plain_average == 0.8
    assert report.group_mean == pytest.approx((1 + 1 / 2 + 1 + 2 / 3) / 4)
    assert report.average == report.weighted_average == pytest.approx(0.95)
    assert group_report(Y, PRED, attribute=PLACE).average == 0.8
    assert "cat / out, 50.0%" in str(report)
    assert "plain 80.0%, group mean 79.2%, weighted 95.0%" in str(report)


@pytest.mark.filterwarnings("ignore:.*no rows")
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=60))
def test_groups_agree_with_scipy_and_their_own_shares_give_the_plain_average(rows):
    y, pred, attribute = np.array(rows).T
    report = group_report(
        y, pred, attribute=attribute, weights=group_shares(y, attribute=attribute)
    )
    assert report.average == pytest.approx((y == pred).mean())
    for label, value, count, accuracy, low, high in report.to_frame().dropna().to_numpy():
        is_right = (y == pred)[(y == label) & (attribute == value)]
        assert (count, accuracy) == (len(is_right), is_right.mean())
        interval = binomtest(is_right.sum(), len(is_right)).proportion_ci(method="wilson")
        assert (low, high) == pytest.approx(interval, abs=1e-9)


def test_an_empty_group_is_shown():
    with pytest.warns(UserWarning, match="dog / in"):
        report = group_report(
            Y[:6] + Y[7:], PRED[:9], attribute=PLACE[:6] + PLACE[7:], weights=WEIGHTS
        )
    assert report.empty_groups == [("dog", "in")]
    assert report.to_frame()["accuracy"].isna().tolist() == [False, False, True, False]
    assert np.isnan(report.weighted_average)
    assert "no rows" in str(report)
    assert "no rows" in [text.get_text() for text in report.plot().texts]


@pytest.mark.filterwarnings("ignore:.*no rows")
def test_series_go_by_position_and_attributes_may_be_several():
    attributes = pd.DataFrame({"place": PLACE, "hour": [1, 2] * 5})
    report = group_report(
        pd.Series(Y, index=range(9, -1, -1)), pd.Series(PRED), attribute=attributes
    )
    assert (report.worst, report.worst_group) == (0, ("cat", ("out", 2)))


def test_labels_stay_text_in_html_and_plots():
    labels = ["<script>alert(1)</script>", r"$\oops$"]
    report = group_report(labels, labels)
    assert "<script>" not in report._repr_html_()
    report.plot().figure.savefig(io.BytesIO())  # would raise if the label were read as TeX


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pred": PRED[:9]}, "pred has 9 labels for 10 rows"),
        ({"pred": [0] * 10}, "none could match"),
        ({"pred": np.ones((10, 2))}, "not scores"),
        ({"attribute": [*PLACE[:9], float("nan")]}, "attribute has a missing value in row 9"),
        ({"weights": {("cat", "in"): 1}}, "no share for the group"),
        ({"weights": WEIGHTS | {("dog", "out"): -1}}, "not negative"),
        ({"y": [], "pred": []}, "empty"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        group_report(**{"y": Y, "pred": PRED, "attribute": PLACE} | arguments)
