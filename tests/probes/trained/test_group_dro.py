import numpy as np

from clipdebias.probes import (
    GroupDRO,
)
from tests.probes.planted import AXES


def test_group_dro_weights_the_hardest_group(planted):
    test = planted.test
    X = test.X + np.outer((test.y == 1) & (test.attribute == 0), -1.5 * AXES[0])
    for step_size, is_heaviest in (0.05, True), (0, False):
        head = GroupDRO(step_size=step_size, epochs=3).fit(X, test.y, attribute=test.attribute)
        assert (head.group_weights_[2] > 0.35) == is_heaviest
