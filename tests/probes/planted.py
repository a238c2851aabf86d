"""Prompts for the `planted` rows, whose class is on axis 0 and whose shortcut is on axis 1."""

import numpy as np

from clipdebias import group_report

AXES = np.eye(16)
PROMPTS = np.outer([-1, 1], AXES[0])
LEANING = PROMPTS + np.outer([-1, 1], AXES[1])  # class prompts that also name the background


def worst(head, test, **given):
    return group_report(test.y, head.predict(test.X, **given), attribute=test.attribute).worst
