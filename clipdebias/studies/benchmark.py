"""A labelled, embedded dataset, and the one way that every study scores it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clipdebias.encoding.results import Parts
from clipdebias.metrics import GroupReport, group_report, group_shares
from clipdebias.metrics.groups import Group
from clipdebias.probes.base import Head
from clipdebias.studies.results import Result


@dataclass(frozen=True, eq=False)
class Benchmark:
    """An entry for each image."""

    X: np.ndarray
    label: np.ndarray
    attribute: np.ndarray
    split: np.ndarray
    parts: Parts | None = None

    @cached_property
    def train(self) -> np.ndarray:
        return self.split == "train"

    @cached_property
    def validation(self) -> np.ndarray:
        return self.split == "validation"

    @cached_property
    def test(self) -> np.ndarray:
        return self.split == "test"

    @cached_property
    def training_shares(self) -> dict[Group, float]:
        return group_shares(self.label[self.train], attribute=self.attribute[self.train])

    def rows(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.X[mask], self.label[mask], self.attribute[mask]

    def fit[H: Head](self, head: H) -> H:
        """Fit on train, with the attribute."""
        X, label, attribute = self.rows(self.train)
        return head.fit(X, label, attribute=attribute)

    def report(self, predicted: np.ndarray) -> GroupReport:
        """Score predictions for the test rows, with groups weighted as in training."""
        label, attribute = self.label[self.test], self.attribute[self.test]
        return group_report(label, predicted, attribute=attribute, weights=self.training_shares)

    def score(
        self,
        method: str,
        runs: Iterable[np.ndarray],
        k: int | None = None,
        *,
        fit: str = "class",
        select: str = "fixed",
        oracle: str | None = None,
    ) -> Result:
        return Result(method, k, [self.report(run) for run in runs], fit, select, oracle)
