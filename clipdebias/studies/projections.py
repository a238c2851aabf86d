"""What the studies of Dai and Joshi (2024) share: one ERM head, shown projected test rows."""

from collections.abc import Iterator
from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from clipdebias.probes import LinearProbe, ProjectedProbe
from clipdebias.studies.benchmark import Benchmark
from clipdebias.studies.results import Result

ERM_C = 300


class Projections:
    def __init__(self, data: Benchmark, draws: int) -> None:
        self.data, self.draws, self.X = data, draws, data.X[data.test]
        X, label, _ = data.rows(data.train)
        self.erm = ProjectedProbe(LinearProbe(C=ERM_C), source="own").fit(X, label)

    def unprojected(self) -> Result:
        return self.data.score("none (ERM head)", [self.erm.head_.predict(self.X)])

    def predict(
        self, seed: int = 0, truth: ArrayLike | None = None, **settings: object
    ) -> np.ndarray:
        """The ERM head's predictions, after a projection with these settings."""
        probe = copy(self.erm).set_params(random_state=seed, **settings)
        return probe.predict(self.X, attribute=truth)

    def drawn(self, truth: ArrayLike | None = None, **settings: object) -> Iterator[np.ndarray]:
        return (self.predict(seed, truth, **settings) for seed in range(self.draws))

    def reweighted(self) -> Iterator[Result]:
        for strength in 10, 1:
            head = self.data.fit(LinearProbe(C=strength, balance="groups"))
            name = f"group-reweighted head, C = {strength}"
            yield self.data.score(name, [head.predict(self.X)], fit="groups")
