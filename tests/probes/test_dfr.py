import numpy as np

from clipdebias import group_report
from clipdebias.probes import (
    DFR,
    LinearProbe,
)


def test_on_waterbirds_it_gains_twenty_points_and_with_shuffled_groups_does_not(reference):
    X, (y, place, split) = reference.images, reference.table[["y", "place", "split"]].to_numpy().T
    train, held, test = (split == part for part in range(3))

    def scored(head):
        return group_report(y[test], head.predict(X[test]), attribute=place[test]).worst

    erm = scored(LinearProbe(C=300).fit(X[train], y[train]))
    assert scored(DFR().fit(X[held], y[held], attribute=place[held])) > erm + 0.2
    # The validation set has no shortcut, so the control is fitted where there is one.
    shuffled = np.random.default_rng(0).permutation(place[train])
    assert scored(DFR(n_subsamples=1).fit(X[train], y[train], attribute=shuffled)) < erm + 0.2
