"""Automatic feature reweighting (Qiu et al., 2023)."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias._utils.labels import stratified_folds
from clipdebias.probes.base import estimator
from clipdebias.probes.trained.base import TrainedHead
from clipdebias.probes.trained.loop import Plan, train
from clipdebias.probes.trained.rows import Rows

_STEPS_PER_EPOCH = 20


@estimator
class AFR(TrainedHead):
    """A linear head fitted on 80% of the rows, then tuned on those of the rest that it doubts.

    Parameters
    ----------
    gamma : float
        A held-out row weighs exp(-gamma p) over its class's size, where p is the first head's
        probability of its class.
    anchor : float
        λ, the penalty on the squared distance from the first head.
    epochs : int
        Of the first head. The second takes 20 full-batch steps for each.

    Examples
    --------
    >>> from clipdebias.datasets.synthetic import shortcut_rows
    >>> from clipdebias.probes import AFR
    >>> X, y, _ = shortcut_rows(2000)
    >>> X_rare, y_rare, _ = shortcut_rows(500, agreement=0, seed=1)  # against the shortcut
    >>> head = AFR(epochs=5).fit(X, y)
    >>> head.score(X_rare, y_rare) > 0.6
    True
    """

    gamma: float = 4.0
    anchor: float = 0.1
    learning_rate: float = 0.01
    weight_decay: float = 0.003
    patience: int | None = None

    def _plan(self, rows: Rows) -> Plan:
        head, held = rows.linear_head(), stratified_folds(rows.classes, 5, rows.rng) == 0
        first_losses = rows.cross_entropies(head, weights=1.0 - held)
        train(Plan(head, self._sgd(head), first_losses), self.epochs)

        X, y = rows.X[rows.tensor(held)], rows.tensor(rows.classes[held])
        start = [values.detach().clone() for values in head.parameters()]
        confidence = head(X).detach().softmax(dim=1).gather(1, y[:, None])[:, 0]
        sizes = rows.tensor(np.bincount(rows.classes[held]))[y]
        weights = (-self.gamma * confidence - sizes.log()).softmax(dim=0)

        def epoch() -> Iterator[Tensor]:
            for _ in range(_STEPS_PER_EPOCH):
                pairs = zip(head.parameters(), start, strict=True)
                drift = sum((now - then).square().sum() for now, then in pairs)
                yield weights @ F.cross_entropy(head(X), y, reduction="none") + self.anchor * drift

        return Plan(head, torch.optim.SGD(head.parameters(), self.learning_rate), epoch, clip=1.0)
