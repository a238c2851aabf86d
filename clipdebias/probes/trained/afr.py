"""Automatic feature reweighting (Qiu et al., 2023)."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clipdebias._utils.labels import stratified_folds
from clipdebias.probes.base import estimator
from clipdebias.probes.trained.training import Plan, Rows, TrainedHead, train

_STEPS_PER_EPOCH = 20


@estimator
class AFR(TrainedHead):
    """A linear head fitted on 80% of the rows, then tuned on those of the rest that it doubts.

    Parameters
    ----------
    gamma
        A held-out row weighs exp(-gamma p) over its class's size, where p is the first head's
        probability of its class.
    anchor
        λ, the penalty on the squared distance from the first head.
    epochs
        Of the first head. The second takes 20 full-batch steps for each.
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
