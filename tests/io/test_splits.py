import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from clipdebias.io.splits import complete_split


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40)), min_size=1, max_size=200))
def test_a_split_keeps_clusters_together_and_every_stratum_in_train(rows):
    strata, copies = np.array(rows).T
    clusters = 100 * strata + copies
    split = complete_split(None, strata, clusters, seed=0)
    assert (pd.Series(split).groupby(clusters).nunique() == 1).all()
    assert set(strata[split == "train"]) == set(strata)


def test_validation_is_carved_from_train_alone():
    given = np.repeat(["train", "test"], [100, 50])
    split = complete_split(given, np.arange(150) % 2, np.arange(150), seed=0)
    assert (split[100:] == "test").all()
    assert [(split[part:100:2] == "validation").sum() for part in (0, 1)] == [10, 10]
